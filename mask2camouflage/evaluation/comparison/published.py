"""The two papers' tables, as they print them. All are on the full sets."""

from typing import NamedTuple

_AP, _BINARY = ("AP", "AP50", "AP75"), ("S", "maxE", "meanF", "MAE")
_MASK2CAMOUFLAGE, _STANET = "Phung and Shuai (ACCV 2024)", "Liu et al. (PRCV 2024)"
_TWO_SETS, _THREE_SETS = ("COD10K", "NC4K"), ("CHAMELEON", "COD10K", "NC4K")

UNNAMED_FORMS = (
    f"{_STANET} do not say which E and F they print. Their older rows are max E and mean F; "
    "their own and FEDER's may be others."
)


class PublishedRow(NamedTuple):
    name: str
    source: str
    values: dict[tuple[str, str], float]  # By benchmark and metric.


def _table(
    source: str, sets: tuple[str, ...], metrics: tuple[str, ...], text: str
) -> list[PublishedRow]:
    columns = [(name, metric) for name in sets for metric in metrics]
    rows = (line.strip().rsplit(maxsplit=len(columns)) for line in text.strip().splitlines())
    return [
        PublishedRow(name, source, dict(zip(columns, map(float, values), strict=True)))
        for name, *values in rows
    ]


_MAIN = _table(
    f"Table 1 of {_MASK2CAMOUFLAGE}",
    _TWO_SETS,
    _AP,
    """
    Mask R-CNN       25.0 55.5 20.4   27.7 58.6 22.7
    MS R-CNN         30.1 57.2 28.7   31.0 58.7 29.4
    Cascade R-CNN    25.3 56.1 21.3   29.5 60.8 24.8
    HTC              28.1 56.3 25.1   29.8 59.0 26.6
    YOLACT           24.3 53.3 19.7   32.1 65.3 27.9
    BlendMask        28.7 56.3 26.4   29.4 56.7 27.2
    CondInst         30.6 63.6 26.1   33.4 67.4 29.4
    SOLOv2           32.5 63.2 29.9   34.4 65.9 31.9
    QueryInst        28.5 60.1 23.1   33.0 66.7 29.4
    SOTR             27.9 58.7 24.1   29.3 61.0 25.6
    MaskFormer       38.2 65.1 37.9   44.6 71.9 45.8
    OSFormer         41.0 71.1 40.8   42.5 72.5 42.3
    UQFormer         45.2 71.6 46.6   47.2 74.2 49.2
    Mask2Former      39.4 67.7 38.5   45.8 73.6 47.5
    DCNet            45.3 70.7 47.5   52.8 77.1 56.5
    Mask2Camouflage  46.8 72.5 49.0   53.8 77.6 58.3
    """,
) + _table(
    f"Table 1 of {_STANET}",
    _THREE_SETS,
    _BINARY,
    """
    SINet    .872 .946 .827 .034   .766 .874 .679 .043   .808 .883 .769 .058
    SLSR     .890 .948 .841 .030   .804 .892 .715 .037   .840 .907 .804 .048
    MGL-R    .893 .941 .833 .031   .814 .890 .710 .035   .833 .893 .782 .053
    PFNet    .882 .945 .828 .033   .800 .890 .701 .040   .829 .898 .784 .053
    UJSC     .891 .955 .847 .030   .809 .891 .721 .035   .842 .907 .806 .047
    C2FNet   .888 .946 .844 .032   .813 .900 .723 .036   .838 .904 .795 .049
    UGTR     .888 .940 .819 .031   .817 .890 .711 .036   .839 .899 .787 .052
    ZoomNet  .902 .958 .864 .023   .838 .911 .766 .029   .853 .912 .818 .043
    FEDER    .887 .954 .868 .030   .822 .905 .768 .032   .847 .915 .833 .044
    STANet   .917 .970 .899 .023   .856 .921 .809 .029   .863 .915 .841 .044
    """,
)

_ABLATIONS = _table(
    f"Table 2 of {_MASK2CAMOUFLAGE}",
    _TWO_SETS,
    _AP,
    """
    (1) one view        45.3 70.3 47.4   51.8 75.3 55.7
    (2) no global view  46.3 71.4 49.3   53.4 77.3 57.2
    (3) no local view   45.8 70.9 47.9   52.1 75.9 56.0
    (4) no GCA, no GSA  45.0 70.5 47.1   51.9 76.1 55.8
    (5) no GCA          44.8 70.0 46.7   52.4 76.6 56.3
    (6) no GSA          46.1 71.3 48.3   53.0 76.6 57.3
    Mask2Camouflage     46.8 72.5 49.0   53.8 77.6 58.3
    """,
) + _table(
    f"Table 2 of {_STANET}",
    _THREE_SETS,
    _BINARY,
    # The paper misprints the baseline's F on COD10K as 0.0.763.
    """
    B        .893 .947 .869 .031   .826 .903 .763 .034   .845 .906 .819 .050
    B+S      .906 .964 .889 .025   .842 .913 .791 .032   .851 .910 .825 .048
    B+S+T    .909 .956 .891 .027   .847 .915 .796 .030   .855 .914 .834 .045
    B+S+T+C  .917 .970 .899 .023   .856 .921 .809 .029   .863 .915 .841 .044
    """,
)

_BACKBONES = _table(
    f"Table 3 of {_MASK2CAMOUFLAGE}",
    _TWO_SETS,
    ("AP",),
    """
    DCNet, ResNet-50             45.3  52.8
    Mask2Camouflage, ResNet-50   46.8  53.8
    DCNet, ResNet-101            46.8  53.5
    Mask2Camouflage, ResNet-101  47.7  54.0
    DCNet, Swin-T                50.3  56.3
    Mask2Camouflage, Swin-T      52.9  60.2
    DCNet, Swin-S                52.3  58.4
    Mask2Camouflage, Swin-S      54.0  61.1
    """,
)

PUBLISHED = {"main": _MAIN, "ablations": _ABLATIONS, "backbones": _BACKBONES}
