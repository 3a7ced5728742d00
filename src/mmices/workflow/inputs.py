"""Planning the stages up to the prompt files. Each method returns a path, and adds jobs if its file is missing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmices.cells import Cell, View, draft_of
from mmices.config.models import Baseline
from mmices.config.schema import Config
from mmices.download.archives import receipt
from mmices.download.weights import Kind, read_weights
from mmices.files import WORK
from mmices.models.families import parts
from mmices.workflow.addresses import Addresses, Modality, encoder_kind, encoders_of, remembered
from mmices.workflow.estimates import feature_minutes, memory_mb
from mmices.workflow.jobs import Job


class Inputs:
    def __init__(self, config: Config) -> None:
        self.config, self.at = config, Addresses(config)
        self.jobs: dict[tuple[str, str], Job] = {}
        self.makers: dict[Path, Job] = {}
        self.depths: dict[str, int] = {}  # per selection, the most demonstrations that a pending cell takes

    def add(
        self,
        rule: str,
        about: str,
        arguments: dict[str, Any],
        needs: Iterable[Path | None] = (),
        makes: Iterable[Path] = (),
    ) -> Job:
        """Add a call to the job of that rule and description."""
        job = self.jobs.setdefault((rule, about), Job(rule, about))
        if arguments not in job.calls:
            job.calls.append(arguments)
        job.after |= {self.makers[path] for path in needs if path in self.makers} - {job}
        self.makers |= dict.fromkeys(makes, job)
        return job

    def missing(self, path: Path) -> bool:
        return path not in self.makers and not path.exists()

    def examples(self, view: View) -> Path:
        if self.missing(path := self.at.examples(view)):
            source, downloads = self.at.source(view), self.config.downloads
            receipts = {name: receipt(downloads, name) for name in source.archives}
            for name in (name for name in receipts if self.missing(receipts[name])):
                self.add("download", name, {"downloads": downloads, "name": name}, makes=[receipts[name]])
            arguments = {"dataset": source.dataset, "view": view, "image_url": source.image_url, "output": path}
            self.add("examples", view.name, arguments, receipts.values(), [path])
        return path

    @remembered
    def weights(self, location: str, kind: Kind) -> Path:
        path = self.at.weights(location, kind)
        if not path.exists() or not read_weights(path).path.exists():  # the hub's cache may have been cleared
            self.add("weights", location, {"location": location, "kind": kind, "output": path}, makes=[path])
        return path

    def subject(self, name: str) -> dict[str, Any]:
        model = self.config.models[name]
        weights = (
            {} if isinstance(model, Baseline) else {role: self.weights(*part) for role, part in parts(model).items()}
        )
        return {"name": name, "model": model, "weights": weights}

    def features(self, view: View, modality: Modality, encoder: str, draft: Cell | None = None) -> Path:
        """One job serves all views with an encoder, so that images which datasets share are encoded once."""
        if self.missing(path := self.at.features(view, modality, encoder, draft)):
            drafted = self.at.generations(draft) if draft else None
            inputs = {
                "examples": self.examples(view),
                "encoder": self.weights(encoder, encoder_kind(modality)),
                "draft": drafted,
            }
            about = f"{modality} features by {encoder}{self._waiting_for(draft)}"
            job = self.add("features", about, inputs | {"kind": modality, "output": path}, inputs.values(), [path])
            job.minutes += feature_minutes(self.at.source(view).size, modality, draft is not None)
            job.memory_mb = memory_mb(self.config, None)
        return path

    def _waiting_for(self, draft: Cell | None) -> str:
        """Work that waits for drafts gets jobs of its own, or it would hold up the jobs that make them."""
        return f", on drafts by {draft.model}" if draft and self.at.generations(draft) in self.makers else ""

    def selection(self, cell: Cell) -> Path:
        name, draft = self.at.selection(cell), draft_of(cell)
        shots = self.depths[name]
        path = self._deep_enough("select", name, shots, ".npy")
        if self.missing(path):
            features = {kind: self.features(cell.view, kind, encoder) for kind, encoder in encoders_of(cell).items()}
            drafted = self.features(cell.view, "text", str(cell.text_encoder), draft) if draft else None
            examples, method = self.examples(cell.view), self.config.methods[cell.method]
            options = {
                "shots": shots,
                "k": cell.k,
                "seed": self.at.selection_seed(cell),
                "one_per_image": cell.one_per_image,
            }
            arguments = {"examples": examples, "method": method, "features": features, "draft": drafted, "output": path}
            self.add(
                "select",
                cell.view.name + self._waiting_for(draft),
                arguments | options,
                [examples, drafted, *features.values()],
                [path],
            )
            check = {"examples": examples, "method": method, "shots": shots, "one_per_image": cell.one_per_image}
            self.makers[path].after.add(self.add("check_selection", cell.view.name, check, [examples]))
        return path

    def prompts(self, cell: Cell) -> dict[str, Any]:
        """The fields of the cell's PromptSet."""
        path = self._deep_enough("prompts", self.at.prompts(cell), self.depths[self.at.selection(cell)], ".parquet")
        if self.missing(path):
            inputs = {"examples": self.examples(cell.view), "selection": self.selection(cell)}
            arguments = inputs | {"setting": cell.setting, "seed": cell.seed, "output": path}
            self.add("prompts", cell.view.name + self._waiting_for(draft_of(cell)), arguments, inputs.values(), [path])
        return {"file": path, "shots": cell.shots, "order": self.at.order(cell), "seed": cell.seed}

    def _deep_enough(self, rule: str, name: str, depth: int, suffix: str) -> Path:
        """A file that was made for more shots serves for fewer."""
        deeper = (file for file in self._listing(rule).get(name, ()) if int(file.suffixes[0][1:]) >= depth)
        return next(deeper, WORK / rule / f"{name}.{depth}{suffix}")

    @remembered
    def _listing(self, rule: str) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for file in sorted((WORK / rule).glob("*.*.*")):
            found.setdefault(file.name.partition(".")[0], []).append(file)
        return found
