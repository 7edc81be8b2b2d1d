import logging

from mask2camouflage.engine.run_log import logging_to


def test_a_log_holds_its_own_runs_and_nothing_later(tmp_path):
    logger = logging.getLogger("mask2camouflage.engine")
    for number, name in enumerate(["a", "b", "a"]):
        with logging_to(str(tmp_path / name)):
            logger.info("run %d", number)
        logger.warning("between runs")

    def messages(name):
        lines = (tmp_path / name / "log.txt").read_text().splitlines()
        return [line.rpartition(": ")[2] for line in lines]

    assert (messages("a"), messages("b")) == (["run 0", "run 2"], ["run 1"])
