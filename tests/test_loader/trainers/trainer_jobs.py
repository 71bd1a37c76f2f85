"""Training runs under the real frameworks: `python trainer_jobs.py FRAMEWORK DATASET OUT RANKS`.

Each rank writes what its model saw to OUT/rank-N.json, for test_trainers.py to judge. One
job makes many runs, since importing a framework takes longer than all of them.
"""

import functools
import gc
import importlib
import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import loader
from loader import DataLoader, RecordDataset, RecordStream

FRAMEWORK, DATASET, OUT, RANKS = sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
EPOCHS, STEPS = 3, 4  # Of 24 samples.
BATCH = 6 // RANKS
# After how many steps a run is stopped, each time to be resumed.
STOPS = {
    "first": [2],
    "later": [6],
    "end": [4],
    "later end": [8],
    "twice": [3, 5],
    "ends": [4, 8],
    "end, then later": [4, 6],
}
RESULTS = {}


def opened(kind, split="train"):
    path = f"{DATASET}/{split}"
    if kind == "dataset":
        return RecordDataset(path)
    if kind == "mix":
        return loader.MixedStream([opened("stream"), opened("dataset", "val")], [1, 0])
    stream = RecordStream(path, shuffle=split == "train")
    return Wrapped(stream) if kind == "wrapped" else stream


class Wrapped(torch.utils.data.IterableDataset):
    """A user's stream around ours, with neither a length nor a set_epoch."""

    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        yield from self.stream


def augmented(sample):
    return {**sample, "x": sample["x"] + np.float32(loader.rng().random())}


def ours(kind, **options):
    shuffle = kind == "dataset"
    return DataLoader(opened(kind), BATCH, augmented, shuffle=shuffle, **options)


def ours_to_evaluate(kind, **options):
    return DataLoader(opened(kind, "val"), batch_size=4, validity_mask=True, **options)


def torchs(kind, workers=0, split="train"):
    shuffle = (kind, split) == ("dataset", "train")
    return torch.utils.data.DataLoader(opened(kind, split), BATCH, shuffle, num_workers=workers)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)
        self.seen = []

    def forward(self, x, labels):
        if self.training:
            self.seen.append([labels.tolist(), x[:, 0].tolist()])
        return {"loss": self.layer(x).mean() * 0, "logits": labels[:, None].float()}


def record(name, run, stops=STOPS):
    """`run(folder, resume_at, stop_at)` trains between two steps, and returns what it saw."""
    RESULTS[name] = {"whole": run(OUT / name / "whole", None, None)}
    for how, steps in stops.items():
        legs = zip([None, *steps], [*steps, None], strict=True)
        RESULTS[name][how] = [step for leg in legs for step in run(OUT / name / how, *leg)]


def lightning_job():
    import lightning as L

    class Stopped(Exception):
        pass

    class Module(L.LightningModule):
        def __init__(self, stop_at=None, estimates=False):
            super().__init__()
            self.estimates = estimates
            self.model, self.stop_at, self.counted = Model(), stop_at, []

        def on_train_batch_start(self, batch, index):
            if self.global_step == self.stop_at:
                raise Stopped

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        def validation_step(self, step):
            batch, valid = step
            self.counted += batch["labels"][valid].tolist()

        def configure_optimizers(self):
            assert not self.estimates or self.trainer.estimated_stepping_batches == EPOCHS * STEPS
            return torch.optim.SGD(self.parameters(), 0.1)

    def trainer(**options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        options.setdefault("enable_checkpointing", "callbacks" in options)
        return L.Trainer(accelerator="cpu", devices=RANKS, **quiet, **options)

    def fit(kind, saving, length, folder, resume_at, stop_at, estimates=False):
        module = Module(stop_at, estimates)
        saver = L.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)
        fitter = trainer(callbacks=saver, **length)
        batches = ours(kind, output="torch"), ours_to_evaluate("dataset", output="torch")
        try:
            fitter.fit(module, *batches, ckpt_path=resume_at and folder / f"step={resume_at}.ckpt")
        except Stopped:
            assert stop_at
        return module.model.seen

    def fit_until(length, folder, resume_at, stop_at):
        module, fitter = Module(), trainer(**({"max_steps": stop_at} if stop_at else length))
        fitter.fit(module, ours("dataset", output="torch"), ckpt_path=resume_at and folder / "last")
        fitter.save_checkpoint(folder / "last")
        return module.model.seen

    by_epochs, by_steps = {"max_epochs": EPOCHS}, {"max_steps": EPOCHS * STEPS}
    at_ends = {"ends": STOPS["ends"]}
    # On 2 ranks, the first of these loaders is made before Lightning starts the other process.
    for kind in ("dataset", "stream", "wrapped"):
        record(kind, functools.partial(fit, kind, {"every_n_train_steps": 1}, by_epochs))
        record(f"{kind} saved each epoch", functools.partial(fit, kind, {}, by_epochs), at_ends)
        record(f"{kind} by steps", functools.partial(fit, kind, {}, by_steps), at_ends)
    limited = {"limit_train_batches": STEPS, **by_epochs}
    record("a mix saved each epoch", functools.partial(fit, "mix", {}, limited), at_ends)
    record("a mix", functools.partial(fit, "mix", {"every_n_train_steps": 1}, limited))
    each_step, some = {"every_n_train_steps": 1}, {"twice": [3, 5], "ends": [4, 8]}
    for name, length in (("epochs", by_epochs), ("steps", by_steps)):
        estimating = functools.partial(fit, "stream", each_step, length, estimates=True)
        record(f"with a schedule of estimated {name}", estimating, some)
    after_validating = {"save_on_train_epoch_end": False}
    record(
        "saved on validating",
        functools.partial(fit, "stream", after_validating, by_epochs),
        at_ends,
    )
    record("cut by max_steps", functools.partial(fit_until, by_steps))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        record("cut, then by epochs", functools.partial(fit_until, by_epochs), {"first": [2]})
    del RESULTS["cut, then by epochs"]
    RESULTS["warnings"] = [str(warning.message) for warning in caught]
    for kind in ("dataset", "stream"):
        trainer().validate(
            module := Module(), ours_to_evaluate(kind, output="torch"), verbose=False
        )
        RESULTS[f"evaluating a {kind}"] = module.counted
        for workers in (0, 2):
            trainer(**by_epochs).fit(module := Module(), torchs(kind, workers))
            RESULTS[f"torch's {kind}, {workers} workers"] = {"whole": module.model.seen}
    fabric_job(L.Fabric(accelerator="cpu", devices=RANKS))


def own_loop(batches, model, stop_at, steps_before):
    for _ in range(batches.epoch, EPOCHS):
        for batch in batches:
            model(**batch)
            if len(model.seen) + (steps_before or 0) == stop_at:
                return


def fabric_job(fabric):
    def run(kind, folder, resume_at, stop_at):
        model, batches = Model(), ours(kind, device=fabric.device, num_workers=1)
        if resume_at:
            fabric.load(folder / "state", {"loader": batches})
        own_loop(batches, model, stop_at, resume_at)
        fabric.save(folder / "state", {"loader": batches})
        return model.seen

    fabric.launch()
    for kind in ("dataset", "stream"):
        record(f"Fabric's {kind}", functools.partial(run, kind))


def accelerate_job():
    from accelerate import Accelerator, DataLoaderConfiguration

    def with_state(kind, folder, resume_at, stop_at):
        accelerator, model = Accelerator(cpu=True), Model()
        batches = accelerator.prepare(ours(kind, device=accelerator.device))
        accelerator.register_for_checkpointing(batches)
        if resume_at:
            accelerator.load_state(folder)
            accelerator.wait_for_everyone()  # Or rank 0 may save over it before rank 1 has read it.
        own_loop(batches, model, stop_at, resume_at)
        accelerator.save_state(folder)
        accelerator.wait_for_everyone()
        return model.seen

    def with_skipping(make, folder, resume_at, stop_at):
        model, (first_epoch, done) = Model(), divmod(resume_at or 0, STEPS)
        accelerator, batches = make()
        for epoch in range(first_epoch, EPOCHS):
            batches.set_epoch(epoch)
            is_begun = epoch == first_epoch and done
            for batch in accelerator.skip_first_batches(batches, done) if is_begun else batches:
                model(**batch)
                if len(model.seen) + (resume_at or 0) == stop_at:
                    return model.seen
        return model.seen

    def prepared(make, *arguments, **configuration):
        configuration = DataLoaderConfiguration(use_seedable_sampler=True, **configuration)
        torch.manual_seed(0)
        accelerator = Accelerator(cpu=True, dataloader_config=configuration)
        return accelerator, accelerator.prepare(make(*arguments))

    def record_skipping(name, *arguments, stops=STOPS, **configuration):
        make = functools.partial(prepared, *arguments, **configuration)
        record(name, functools.partial(with_skipping, make), stops)

    for kind in ("dataset", "stream", "wrapped"):
        record(kind, functools.partial(with_state, kind))
        record_skipping(f"skipping in our {kind}", functools.partial(ours, device="cpu"), kind)
    for kind in ("dataset", "stream"):
        record_skipping(f"torch's {kind}", torchs, kind)
        record_skipping(f"torch's {kind} on workers", torchs, kind, RANKS + 1, stops={"later": [6]})
        accelerator, batches = prepared(functools.partial(ours_to_evaluate, device="cpu"), kind)
        gathered = [accelerator.gather((batch["labels"], valid)) for batch, valid in batches]
        RESULTS[f"gathering a {kind}"] = torch.cat([x[valid] for x, valid in gathered]).tolist()
        for workers in (0, 3):
            if RANKS > 1 or not workers:
                accelerator, batches = prepared(torchs, kind, workers, "val")
                gathered = [accelerator.gather_for_metrics(batch["labels"]) for batch in batches]
                RESULTS[f"gathering torch's {kind}, {workers} workers"] = torch.cat(
                    gathered
                ).tolist()
    record_skipping(
        "torch's stream on every rank",
        torchs,
        "stream",
        2,
        dispatch_batches=False,
        stops={"later": [6]},
    )
    record_skipping("torch's wrapped stream", torchs, "wrapped", stops={"first": [2]})
    model, batches = Model(), torchs("stream")  # Not prepared, so it must still split itself.
    for _ in range(EPOCHS):
        for batch in batches:
            model(**batch)
    RESULTS["torch's stream, not prepared"] = {"whole": model.seen}


def transformers_job():
    import transformers

    class Mixed(loader.TrainerMixin, transformers.Trainer):
        pass

    class ByHand(transformers.Trainer):
        def get_train_dataloader(self):
            return ours(self.train_dataset, output="torch")

    class Stop(transformers.TrainerCallback):
        def __init__(self, step):
            self.step = step

        def on_step_end(self, args, state, control, **_):
            if state.global_step == self.step:
                control.should_save = control.should_training_stop = True

    def trainer(kind, folder, settings, **parts):
        arguments = transformers.TrainingArguments(
            folder,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
            save_strategy="no",
            num_train_epochs=EPOCHS,
            **{"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": 4, **settings},
        )
        return kind(Model(), arguments, **parts)

    def train(kind, make, settings, folder, resume_at, stop_at):
        run = trainer(kind, folder, settings, train_dataset=make(), callbacks=[Stop(stop_at)])
        run.train(resume_at and str(folder / f"checkpoint-{resume_at}"))
        run.accelerator.wait_for_everyone()
        return run.model.seen

    def record_training(name, kind, make, stops=STOPS, **settings):
        record(name, functools.partial(train, kind, make, settings), stops)

    class Bucketed(Mixed):
        def get_train_dataloader(self):
            dataset, size = self.train_dataset, self.args.per_device_train_batch_size
            return DataLoader(
                dataset, loader.BucketSampler(dataset, "labels", batch_size=size), output="torch"
            )

    def with_other_batches(kind, make, sizes, **settings):
        """Stopped after 1 step and after 2 more, and resumed with another batch size each time."""
        folder, seen = OUT / f"resized-{len(RESULTS)}", []
        for size, stops in zip(sizes, [(None, 1), (1, 3), (3, None)], strict=True):
            seen += train(
                kind,
                make,
                {"per_device_train_batch_size": size // RANKS, **settings},
                folder,
                *stops,
            )
        return [labels for labels, _ in seen]

    mix = functools.partial(opened, "mix")
    by_steps, dataset = {"max_steps": EPOCHS * STEPS}, functools.partial(opened, "dataset")
    RESULTS["resized dataset"] = with_other_batches(Mixed, dataset, [6, 2, 4])
    RESULTS["resized stream"] = with_other_batches(
        Mixed, functools.partial(opened, "stream"), [2, 4, 6], gradient_accumulation_steps=2
    )
    RESULTS["resized mix"] = with_other_batches(Mixed, mix, [4, 2, 8], max_steps=11)
    record_training("buckets", Bucketed, dataset, {"twice": [3, 5]})
    record_training("mix", Mixed, mix, {"twice": [3, 5]}, **by_steps)
    for kind in ("dataset", "stream"):
        make = functools.partial(opened, kind)
        record_training(kind, Mixed, make)
        twice = {"twice": [1, 3]}
        options = {"gradient_accumulation_steps": 3, "dataloader_num_workers": 2}
        record_training(f"accumulating a {kind}", Mixed, make, twice, **options)
        record_training(f"our {kind} by hand", ByHand, functools.partial(str, kind))
        for name, trainer_kind in (
            ("predicting", Mixed),
            ("predicting with torch's", transformers.Trainer),
        ):
            result = trainer(trainer_kind, OUT, {}).predict(opened(kind, "val"))
            RESULTS[f"{name} {kind}"] = [
                result.predictions[:, 0].tolist(),
                result.label_ids.tolist(),
            ]
    result = trainer(Mixed, OUT, {}).predict(opened("wrapped", "val"))
    RESULTS["predicting a wrapped stream"] = [
        result.predictions[:, 0].tolist(),
        result.label_ids.tolist(),
    ]
    record_training("torch's dataset", transformers.Trainer, functools.partial(opened, "dataset"))
    make = functools.partial(opened, "stream")
    record_training(
        "torch's stream", transformers.Trainer, make, {"first": [2], "end": [4]}, **by_steps
    )
    if RANKS == 1:  # On several, only rank 0 reads the stream and raises.
        try:
            record_training("too late", transformers.Trainer, make, {"later": [5]}, **by_steps)
        except ValueError as error:
            RESULTS["refusal"] = str(error)
        del RESULTS["too late"]


if __name__ == "__main__":
    framework = importlib.import_module(FRAMEWORK)
    getattr(framework, "Trainer", None)  # Transformers imports it only now.
    gc.freeze()  # The frameworks collect garbage before each run, which takes long.
    globals()[f"{FRAMEWORK}_job"]()
    (OUT / f"rank-{os.environ.get('LOCAL_RANK', 0)}.json").write_text(json.dumps(RESULTS))
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
