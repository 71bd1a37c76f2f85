"""Images in a folder for each class."""

from __future__ import annotations

import os
import unicodedata
import warnings
from collections.abc import Callable
from pathlib import Path

from loader._common import Stage, digest, flag, pytorch_keywords
from loader._files import Tally, Walk
from loader._pixels import ImagePlan
from loader.dataset._download import MissingFilesError, Root
from loader.dataset._image_files import ImageDataset, read_image
from loader.transform import Transform
from recordio import RecordError


class ImageFolder(ImageDataset):
    """The images under each folder of `root`, as (image, label), or with `class_name` its name.

    The files and labels are those of `recordio pack images`. `check_valid_func` gets each image's
    path and says whether to keep it; it never changes a label.
    """

    @pytorch_keywords(is_valid_file="check_valid_func")
    def __init__(
        self,
        root: Root,
        check_valid_func: Callable[[str], object] | None = None,
        class_name: bool = False,
        *,
        color: str = "RGB",
        transform: Stage | None = None,
        target_transform: Stage | None = None,
    ) -> None:
        super().__init__(color, transform, target_transform)
        is_torchvisions = type(check_valid_func).__module__.startswith("torchvision.")
        if is_torchvisions or isinstance(check_valid_func, Transform):
            raise TypeError("the second argument is check_valid_func; pass transform= by keyword")
        self.class_name = flag("class_name", class_name)
        self.root = Path(root).expanduser().absolute()
        if not self.root.is_dir():
            raise MissingFilesError(f"{self.root} is not a folder. Check the path.")
        files, self.classes = self._list()
        self.class_dict = self.class_to_idx = {name: at for at, name in enumerate(self.classes)}
        self.samples = [
            (path, self.class_dict[name])
            for path, name in files
            if check_valid_func is None or check_valid_func(path)
        ]
        if not self.samples:
            cause = "that check_valid_func accepts" if files else "in class folders"
            raise MissingFilesError(
                f"{self.root} holds no images {cause}. It needs a folder of images for each class."
            )

    def _list(self) -> tuple[list[tuple[str, str]], list[str]]:
        """Each image's path and class, and the classes in the order of their labels."""
        walk, loose, files = Walk(str(self.root)), Tally(), []
        prefix = os.path.join(self.root, "")
        for path, _, problem in walk:
            folder, slash, _ = path.partition("/")
            if slash:  # An image that cannot be read fails in its turn, when it can be skipped.
                files.append((prefix + path, unicodedata.normalize("NFC", folder)))
            elif problem:  # It may be a class folder, whose absence would shift the labels.
                raise RecordError(f"{prefix + path}: {problem}. Mend it or remove it.")
            else:
                loose.add(path)
        if files and loose.count:
            warnings.warn(
                f"{self.root}: images outside the class folders have no label, and are left out "
                f"({loose.count:,}, starting with {loose.first})",
                stacklevel=4,
            )
        empty = (unicodedata.normalize("NFC", folder) for folder in walk.empty_folders)
        return files, sorted({name for _, name in files}.union(empty))

    @property
    def imgs(self) -> list[tuple[str, int]]:
        """torchvision's other name for `samples`: each image's path and label."""
        return self.samples

    @property
    def targets(self) -> list[int]:
        return [label for _, label in self.samples]

    @property
    def fingerprint(self) -> str:
        return digest("\0".join(f"{label} {self._name(path)}" for path, label in self.samples))

    def __len__(self) -> int:
        return len(self.samples)

    def _name(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.root, ""))

    def _sample(self, index: int) -> tuple[object, ...]:
        path, label = self.samples[index]
        target = self.classes[label] if self.class_name else label
        return ImagePlan(read_image(path), self.color, (str, path)), target

    def _record(self, index: int) -> dict[str, object]:
        path, label = self.samples[index]
        return {"encoded": read_image(path), "class/label": label, "filename": self._name(path)}
