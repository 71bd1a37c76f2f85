"""A Llama sees each document of a packed row as it sees that document alone."""

import json

import numpy as np
import pytest
from cli_runner import succeed

from loader import DataLoader, FlatteningCollator, PackedSequences, RecordDataset, TrainerMixin

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

GPT2 = "openai-community/gpt2"
TEXTS = [
    "Rows are packed.",
    "Ünïcode, and 字.",
    "Hi",
    "A longer document, which goes on a while.",
    "",
]


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    (folder / "text.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))
    succeed(
        "pack",
        "table",
        folder / "text.jsonl",
        folder / "out",
        "--tokenizer",
        GPT2,
        "--text-column",
        "text",
    )
    return RecordDataset(folder / "out")


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=50_257, num_hidden_layers=2, use_cache=False, initializer_range=0.3, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval().requires_grad_(False)


@pytest.mark.parametrize("collator", [None, FlatteningCollator()])
@pytest.mark.parametrize("split", [False, True])
def test_packed_logits_and_loss_equal_those_of_each_document_alone(
    documents, model, split, collator
):
    rows = PackedSequences(documents, "tokens", 16, split=split, pad_value=1)
    (batch,) = DataLoader(rows, batch_size=len(rows), collator=collator, output="torch")
    packed, ids = model(**batch), batch["input_ids"].flatten()
    starts = np.flatnonzero(batch["position_ids"].flatten() == 0)[1:].tolist()
    pieces = zip(
        ids.tensor_split(starts), packed.logits.flatten(0, 1).tensor_split(starts), strict=True
    )
    seen, loss = [], 0
    for piece, logits in (it for it in pieces if it[0][0] != 1):
        alone = model(piece[None]).logits[0]
        torch.testing.assert_close(logits, alone, atol=1e-4, rtol=0)
        loss += torch.nn.functional.cross_entropy(alone[:-1], piece[1:], reduction="sum")
        seen.append(piece.tolist())
    torch.testing.assert_close(packed.loss, loss / sum(len(piece) - 1 for piece in seen))
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    expected = [[*tokenizer(text).input_ids, tokenizer.eos_token_id] for text in TEXTS]
    assert sorted(np.concatenate(seen)) == sorted(np.concatenate(expected))
    assert split or sorted(seen) == sorted(expected)
    # The check can fail: with a mask, the documents of a row do see each other.
    masked = model(**batch, attention_mask=torch.ones_like(batch["input_ids"]))
    assert not torch.allclose(masked.logits, packed.logits, atol=0.1)


def test_the_trainer_refuses_a_collator_that_would_join_the_documents(documents, model, tmp_path):
    trainer = type("Trainer", (TrainerMixin, transformers.Trainer), {})(
        model,
        transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[]),
        train_dataset=torch.utils.data.Subset(PackedSequences(documents, "tokens", 16), [0]),
        processing_class=transformers.AutoTokenizer.from_pretrained(GPT2),
    )
    with pytest.raises(ValueError, match="DataCollatorWithPadding adds an attention mask"):
        trainer.train()
