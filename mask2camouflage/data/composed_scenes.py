"""The DINOv2 recipe's augmentation: views, pasted animals, mosaics, twins and empty ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from .scene import CROWD, Draw, Scene, box_around, toned
from .scene_augmentation import twin

# Of the samples made from photos with objects. Object-free photos add to the empty ones.
SHARES = {"view": 0.5, "paste": 0.19, "mosaic": 0.14, "twin": 0.085, "empty": 0.085}
# The chances and ranges in this file are those that trained the shipped models.
QUARTER_TURN, CLOSER_WINDOW, CUT_THROUGH, TILT = 0.2, 0.7, 0.18, 0.4
PASTE_COUNTS = [1, 1, 2, 2, 3, 5]
PASTE_OWN_KIND, PASTE_BESIDE, PASTE_BEHIND = 0.7, 0.6, 0.5  # Groups are mostly of one kind.
LEAST_VISIBLE = 0.6  # Of an animal that another is pasted over.
EMPTY_MOSAIC = 0.15  # Of the empty samples, or seams would mean objects.
CELL_WITH_OBJECTS, CELL_FROM_EMPTY_PHOTO = 0.45, 0.4
RECOLOUR, GREY, BLUR, JPEG = 0.8, 0.06, 0.1, 0.1
SMALLEST_OBJECT = 40  # Pixels. Less is under one cell of the queries' masks.
SMALLEST_PASTE = 150  # Pixels. Less would look like a speck, not an animal.
GROUND_ATTEMPTS = 8  # Photos to search for a free window; close-ups have none.
LUMINANCE = np.array([[0.3, 0.59, 0.11]])

Size = tuple[int, int]  # Width and height.


@dataclass(frozen=True)
class ComposedScenes:
    """Objects beyond the `most_objects` largest stay foreground, but need no query."""

    most_objects: int

    def __call__(self, scene: Scene, draw: Draw) -> Scene:
        scene = _composed(_reoriented(scene, draw), draw)
        areas = np.array([np.count_nonzero(mask > 127) for mask in scene.masks])
        objects = [n for n in np.argsort(-areas) if scene.labels[n] >= 0]
        kept = {n for n in objects[: self.most_objects] if areas[n] >= SMALLEST_OBJECT}
        labels = [label if n in kept else min(label, CROWD) for n, label in enumerate(scene.labels)]
        return Scene(_recoloured(scene.photo, draw.rng), scene.masks, labels)


def _composed(scene: Scene, draw: Draw) -> Scene:
    rng, size = draw.rng, (draw.size, draw.size)
    if not scene.extent()[2]:
        return _view(scene, size, rng)
    kind = rng.choice(list(SHARES), p=list(SHARES.values()))
    if kind == "empty":
        if rng.random() < EMPTY_MOSAIC:
            return _mosaic(None, draw)
        return _free_ground(size, draw) or _view(scene, size, rng)
    if kind == "mosaic":
        return _mosaic(scene, draw)
    if kind == "twin" and draw.flip != "none":
        scene = twin(scene, rng)
    if kind == "paste":
        original = scene
        for _ in range(rng.choice(PASTE_COUNTS)):
            own = rng.random() < PASTE_OWN_KIND
            scene = _paste(scene, original if own else _other(draw), own, draw)
    return _view(scene, size, rng)


def _reoriented(scene: Scene, draw: Draw) -> Scene:
    scene = draw.maybe_flipped(scene)
    return scene.turned(int(draw.rng.integers(1, 4))) if draw.rng.random() < QUARTER_TURN else scene


def _other(draw: Draw) -> Scene:
    return _reoriented(draw.other(), draw)


def _warped(scene: Scene, matrix: np.ndarray, size: Size, border: int) -> Scene:
    """OpenCV's warp does not antialias, so a photo that shrinks is blurred first."""
    scale = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    if scale < 0.8:
        sigma = 0.45 * np.sqrt(1 / scale**2 - 1)
        blurred = cv2.GaussianBlur(np.ascontiguousarray(scene.photo), (0, 0), sigma)
        scene = Scene(blurred, scene.masks, scene.labels)
    return scene.warped(matrix, *size, border)


def _window(
    scene: Scene, corner: np.ndarray, sides: np.ndarray, size: Size, tilt: float = 0.0
) -> Scene:
    matrix: np.ndarray = cv2.getRotationMatrix2D(tuple(corner + sides / 2), tilt, 1.0)
    matrix[:, 2] -= corner - 0.5  # OpenCV counts from a pixel's centre.
    matrix *= (size / sides)[:, None]
    matrix[:, 2] -= 0.5
    return _warped(scene, matrix, size, cv2.BORDER_REFLECT)


def _view(scene: Scene, size: Size, rng: np.random.Generator) -> Scene:
    """The whole photo, or a closer window. One window in eight cuts through the objects."""
    rows, columns = scene.photo.shape[:2]
    left, top, width, height = scene.extent()
    if not width:
        left, top, width, height = columns // 4, rows // 4, columns // 2, rows // 2
    margins = np.array([left, top, columns - left - width, rows - top - height], float)
    if rng.random() < CLOSER_WINDOW:
        margins *= np.minimum(1, rng.uniform(0.3, 1.2) * rng.uniform(0.6, 1.3, 4))
        if rng.random() < CUT_THROUGH:
            side = rng.integers(4)
            margins[side] = -rng.uniform(0, 0.4) * (width, height)[side % 2]
    sides = np.maximum(8, margins[:2] + margins[2:] + (width, height))
    tilt = rng.uniform(-18, 18) * (rng.random() < TILT)
    return _window(scene, (left, top) - margins[:2], sides, size, tilt)


def _paste(scene: Scene, source: Scene, own: bool, draw: Draw) -> Scene:
    """One more animal, often touching or behind those that are there, in the ground's colours."""
    rng = draw.rng
    animals = [n for n, label in enumerate(source.labels) if label >= 0]
    animals = [n for n in animals if source.masks[n].max() > 127]
    if not animals:
        return scene
    chosen = rng.choice(animals)
    animal = Scene(source.photo, [source.masks[chosen]], [source.labels[chosen]])
    rows, columns = scene.photo.shape[:2]
    matrix = _placement(scene, animal, draw)
    animal = _warped(animal, matrix, (columns, rows), cv2.BORDER_CONSTANT)
    inside = animal.occupied()
    whole = inside.sum()
    if rng.random() < PASTE_BEHIND:
        inside &= ~scene.occupied()
    masks = [mask * ~inside for mask in scene.masks]
    hidden = (
        np.count_nonzero(after) < LEAST_VISIBLE * np.count_nonzero(before)
        for before, after in zip(scene.masks, masks, strict=True)
    )
    if inside.sum() < max(SMALLEST_PASTE, whole / 2) or any(hidden):
        return scene

    photo = np.ascontiguousarray(scene.photo)
    left, top, width, height = box_around(inside)
    box = np.s_[top : top + height, left : left + width]
    shift = photo[box][inside[box]].mean(0) - animal.photo[box][inside[box]].mean(0)
    shift *= rng.uniform(0, 0.6) if own else rng.uniform(0.6, 1)
    piece = cv2.add(animal.photo, np.append(np.trunc(shift), 0))  # It saturates.
    alpha = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), rng.uniform(0.6, 1.6))
    alpha = np.clip(1.5 * alpha - 0.5, 0, 1)  # Soft on the inside: no foreign ground comes along.
    photo = cv2.blendLinear(piece, photo, alpha, 1 - alpha)
    return Scene(photo, [*masks, inside.view(np.uint8) * 255], scene.labels + animal.labels)


def _placement(scene: Scene, animal: Scene, draw: Draw) -> np.ndarray:
    """The affine map that gives `animal` about its neighbours' size, and mostly a place by them."""
    rng, occupied, inside = draw.rng, scene.occupied(), animal.occupied()
    frame = np.array(occupied.shape[::-1])
    area = np.clip(occupied.mean() / len(scene.masks), 0.01, 0.12) * occupied.size
    scale = min(2.0, np.sqrt(area / inside.sum()) * rng.uniform(0.55, 1.15))
    corner, sides = np.reshape(box_around(inside), (2, 2))
    centre = rng.uniform(0.12, 0.88, 2) * frame
    if rng.random() < PASTE_BESIDE:
        their_corner, their_sides = np.reshape(box_around(occupied), (2, 2))
        angle = rng.uniform(0, 2 * np.pi)
        reach = rng.uniform(0.25, 0.55) * (their_sides + scale * sides)
        centre = their_corner + their_sides / 2 + reach * (np.cos(angle), np.sin(angle))
        centre = np.clip(centre, 0.08 * frame, 0.92 * frame)
    middle = corner + sides / 2
    matrix: np.ndarray = cv2.getRotationMatrix2D(tuple(middle), rng.uniform(-45, 45), scale)
    matrix[:, 2] -= middle
    if rng.random() < 0.5 and draw.flip != "none":
        matrix[int(draw.flip == "vertical")] *= -1
    matrix[:, 2] += centre
    return matrix


def _free_window(scene: Scene, rng: np.random.Generator) -> Scene | None:
    """A large window that keeps clear of every mask, if some hundred random tries find one."""
    tries, clearance = 300, 8
    frame = np.array(scene.photo.shape[1::-1])
    sums = cv2.integral(scene.occupied().view(np.uint8))
    sides = np.maximum(1, rng.uniform(0.3, 1, (tries, 2)) * frame).astype(int)
    corners = (rng.uniform(-0.5, 1.5, (tries, 2)).clip(0, 1) * (frame - sides)).astype(int)
    left, top = np.maximum(corners - clearance, 0).T
    right, bottom = np.minimum(corners + sides + clearance, frame).T
    free = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] == 0
    if not free.any():
        return None
    best = np.argmax(free * sides.prod(1) * sides.min(1) * rng.uniform(0.6, 1, tries))
    return Scene(scene.photo, [], []).cropped(*corners[best], *sides[best])


def _free_ground(size: Size, draw: Draw) -> Scene | None:
    """Background from a photo with objects."""
    rng = draw.rng
    windows = (_free_window(_other(draw), rng) for _ in range(GROUND_ATTEMPTS))
    if (ground := next(filter(None, windows), None)) is None:
        return None
    sides = grown = np.array(ground.photo.shape[1::-1], float)
    if rng.random() < 0.5:  # Reflecting keeps it sharp: blur must not give empty scenes away.
        grown = np.maximum(sides, np.multiply(size, rng.uniform(0.7, 1.1)))
    return _window(ground, -rng.random(2) * (grown - sides), grown, size)


def _mosaic(first: Scene | None, draw: Draw) -> Scene:
    """Four cells of views and ground. Without a `first` photo, ground alone."""
    rng, side = draw.rng, draw.size
    x, y = (int(cut) for cut in rng.uniform(0.35, 0.65, 2) * side)
    cells = [(0, 0, x, y), (x, 0, side - x, y), (0, y, x, side - y), (x, y, side - x, side - y)]
    mosaic = Scene(np.zeros((side, side, 3), np.uint8), [], [])
    for number, cell in enumerate(rng.permutation(4)):
        left, top, width, height = cells[cell]
        size = width, height
        if first and (number == 0 or rng.random() < CELL_WITH_OBJECTS):
            part = _view(_other(draw) if number else first, size, rng)
        elif rng.random() < CELL_FROM_EMPTY_PHOTO and (empty := draw.empty()):
            part = _view(_reoriented(empty, draw), size, rng)
        else:
            part = _free_ground(size, draw) or _view(_other(draw), size, rng)
        mosaic.photo[top : top + height, left : left + width] = part.photo
        margins = (top, side - top - height), (left, side - left - width)
        mosaic.masks += [np.pad(mask, margins) for mask in part.masks]
        mosaic.labels += part.labels
    return mosaic


def _recoloured(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other light and saturation, and now and then grey, blur or a harsh JPEG."""
    if rng.random() < RECOLOUR:
        gains = rng.uniform(0.88, 1.12, 3) * rng.uniform(0.8, 1.15)
        photo = toned(photo, np.exp(rng.uniform(-0.35, 0.35)), gains)
        saturation = 0 if rng.random() < GREY else rng.uniform(0.6, 1.35)
        photo = cv2.transform(photo, saturation * np.eye(3) + (1 - saturation) * LUMINANCE)
    if rng.random() < BLUR:
        photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.5, 1.4))
    if rng.random() < JPEG:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))]
        photo = np.asarray(cv2.imdecode(cv2.imencode(".jpg", photo, quality)[1], cv2.IMREAD_COLOR))
    return photo
