"""From JSON Lines to a small Llama under the Trainer. It resumes on any number of processes.

    torchrun --standalone --nproc-per-node 2 examples/language_model.py work --stop-after 10
    torchrun --standalone --nproc-per-node 3 examples/language_model.py work

It makes up some text, unless --text names a file with a {"text": ...} on each line. It needs
transformers, accelerate and the tokenizers extra, and downloads GPT-2's tokenizer.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import transformers
from transformers.trainer_utils import get_last_checkpoint

from loader import Collator, PackedSequences, RecordDataset, TrainerMixin

TOKENIZER, VOCABULARY, ROW = "openai-community/gpt2", 50_257, 64


class Trainer(TrainerMixin, transformers.Trainer):
    pass


class StopAfter(transformers.TrainerCallback):
    def __init__(self, steps: int | None) -> None:
        self.steps = steps

    def on_step_end(self, args, state, control, **_) -> None:
        if state.global_step == self.steps:
            control.should_save = control.should_training_stop = True


def made_up_text(path: Path) -> Path:
    counts = (range(n % 7, 9 + n % 11) for n in range(300))
    lines = (json.dumps({"text": "Count: " + ", ".join(map(str, it)) + "."}) for it in counts)
    path.write_text("\n".join(lines))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path, help="a folder for the tokens and the checkpoints")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--stop-after", type=int, metavar="STEPS")
    options = parser.parse_args()
    tokens, run = options.work / "tokens", options.work / "run"
    arguments = transformers.TrainingArguments(
        run,
        num_train_epochs=1,
        per_device_train_batch_size=2,
        learning_rate=0.02,
        logging_steps=5,
        include_num_input_tokens_seen=True,
        disable_tqdm=True,
        report_to=[],
        use_cpu=not transformers.utils.is_torch_cuda_available(),
        ddp_find_unused_parameters=False,
    )
    with arguments.main_process_first():
        run.mkdir(parents=True, exist_ok=True)
        if not (tokens / "index.json").exists():
            text = options.text or made_up_text(options.work / "text.jsonl")
            pack = "pack", "table", text, tokens, "--tokenizer", TOKENIZER, "--text-column", "text"
            subprocess.run([sys.executable, "-m", "recordio_tools", *pack], check=True)

    rows = PackedSequences(RecordDataset(tokens), "tokens", ROW)
    # With a cache, or an attention mask, the documents of a row would see each other.
    sizes = {"hidden_size": 16, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=2, use_cache=False, **sizes
    )
    trainer = Trainer(
        transformers.LlamaForCausalLM(config),
        arguments,
        data_collator=Collator(),
        train_dataset=rows,
        callbacks=[StopAfter(options.stop_after)],
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(run))
    if trainer.is_world_process_zero():
        state, ranks = trainer.state, arguments.world_size
        done = state.num_input_tokens_seen // ROW  # The last step may repeat a row or two.
        print(f"step {state.global_step} on {ranks} processes: {done} of {len(rows)} rows")
    trainer.accelerator.wait_for_everyone()
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
