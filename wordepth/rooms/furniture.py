"""Models of furniture, things and people at their true sizes, from Sweet Home 3D's libraries (.sh3f files)."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import trimesh

from wordepth.rooms.meshes import CLEARNESS, GLOSS, NO_TEXTURE, TEXTURE, Material, Mesh, joined
from wordepth.rooms.textures import Textures, any_colour
from wordepth_runtime.errors import WordepthError, explained

# Larger models cost more to load and to cast rays at than they add.
_MAX_MODEL_BYTES = 2_500_000
_GAMMA = 2.2


@dataclass(frozen=True)
class Piece:
    name: str
    category: str
    # Width, height and depth.
    size: tuple[float, float, float]
    # Of its underside, for what hangs on a wall.
    elevation: float
    # The height at which things can be put on it.
    top: float
    archive: Path
    model: PurePosixPath
    rotation: tuple[float, ...]


class Furniture:
    def __init__(self, folder: Path, textures: Textures) -> None:
        self._textures, self._open = textures, cache(ZipFile)
        self._pieces = [piece for archive in sorted(folder.glob("*.sh3f")) for piece in self._catalogue(archive)]
        if not self._pieces:
            raise WordepthError(
                f"{folder} holds no furniture libraries (.sh3f); run `apt install sweethome3d-furniture`, "
                "or name their folder with --furniture"
            )
        self._mesh, self._matching = cache(self._read), cache(self._search)

    def pick(self, pattern: str, random: np.random.Generator, longest: float = 4, shortest: float = 0) -> Piece | None:
        """One whose `category: name` has the pattern, and whose longest side lies between these lengths."""
        pieces = self._matching(pattern, longest, shortest)
        return pieces[random.integers(len(pieces))] if pieces else None

    def mesh(self, piece: Piece, stretch: np.ndarray, random: np.random.Generator) -> Mesh:
        """Often in other colours and materials, so that a model cannot be known by them."""
        mesh, parts = self._mesh(piece)
        looks = mesh.looks[np.unique(parts, return_index=True)[1]]
        for look in looks:
            draw = 1 if piece.category == "characters" or look[CLEARNESS] else random.random()
            if draw < 0.17:
                look[:] = (self._textures.picture if draw < 0.03 else self._textures.surface)(random).look()
            elif draw < 0.5:
                look[:3] = any_colour(random) if look[TEXTURE] == NO_TEXTURE else any_colour(random) ** 0.3
            look[GLOSS] = random.uniform(0, 0.12) * (random.random() < 0.4)
        return replace(mesh, corners=mesh.corners * stretch.astype(np.float32), looks=looks[parts])

    def _search(self, pattern: str, longest: float, shortest: float) -> list[Piece]:
        fitting = (piece for piece in self._pieces if shortest <= max(piece.size) <= longest)
        return [piece for piece in fitting if re.search(pattern, f"{piece.category}: {piece.name}")]

    def _catalogue(self, archive: Path) -> list[Piece]:
        with explained(f"{archive} is not a furniture library", OSError, BadZipFile, KeyError, ValueError):
            entries: dict[str, dict[str, str]] = {}
            text = self._open(archive).read("PluginFurnitureCatalog.properties").decode("latin-1")
            for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\r?$", text, re.MULTILINE):
                entries.setdefault(number, {})[key] = value
            return [
                Piece(
                    entry["name"].lower(),
                    entry["category"].lower(),
                    (float(entry["width"]) / 100, float(entry["height"]) / 100, float(entry["depth"]) / 100),
                    float(entry.get("elevation", 0)) / 100,
                    float(entry.get("dropOnTopElevation", entry["height"])) / 100,
                    archive,
                    PurePosixPath(entry["model"].lstrip("/")),
                    tuple(map(float, entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split())),
                )
                for entry in entries.values()
                if self._open(archive).getinfo(entry["model"].lstrip("/")).file_size <= _MAX_MODEL_BYTES
            ]

    def _read(self, piece: Piece) -> tuple[Mesh, np.ndarray]:
        """The mesh, and the part that each triangle belongs to."""
        archive = self._open(piece.archive)
        beside = (path for path in map(PurePosixPath, archive.namelist()) if path.parent == piece.model.parent)
        files = {path.name: archive.read(str(path)) for path in beside}
        with archive.open(str(piece.model)) as model:
            scene = trimesh.load_scene(model, "obj", trimesh.resolvers.ZipResolver(files), process=False)
        parts = [self._part(part) for part in scene.geometry.values() if len(getattr(part, "faces", ()))]
        mesh, turn = joined(parts), np.reshape(piece.rotation, (3, 3)).T.astype(np.float32)
        corners = mesh.corners @ turn
        low, extent = corners.min((0, 1)), np.ptp(corners, (0, 1)).clip(1e-6)
        corners = (((corners - low) / extent - (0.5, 0, 0.5)) * piece.size).astype(np.float32)
        numbers = np.repeat(np.arange(len(parts)), [len(part.corners) for part in parts])
        normals = mesh.normals @ turn
        # A plain part may be given a texture, which is then laid on from the side that each triangle faces.
        sides = np.array([(2, 1), (0, 2), (0, 1)])[np.abs(normals.sum(1)).argmax(1)]
        plain = mesh.looks[:, TEXTURE, None, None] == NO_TEXTURE
        uv = np.where(plain, np.take_along_axis(corners, sides[:, None], 2), mesh.uv)
        return Mesh(corners, normals, uv, mesh.looks), numbers

    def _part(self, part: Any) -> Mesh:
        source, uv = getattr(part.visual, "material", None), getattr(part.visual, "uv", None)
        image = getattr(source, "image", None)
        if image is not None and uv is not None and min(image.size) > 2:
            material = Material(texture=self._textures.add(image))
        else:
            opacity = float(np.ravel(getattr(source, "kwargs", {}).get("d", 1))[0])
            colour = (np.array(getattr(source, "diffuse", (180,) * 3)[:3]) / 255) ** _GAMMA * 0.85 + 0.01
            material, uv = Material(colour, clearness=0.8 * (opacity < 0.6)), np.zeros((len(part.vertices), 2))
        corners, normals, uv = (
            np.asarray(values, "f")[part.faces] for values in (part.vertices, part.vertex_normals, uv)
        )
        return Mesh(corners, normals, uv, np.tile(material.look(), (len(corners), 1)))
