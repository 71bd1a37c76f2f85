"""`recordio pack table --tokenizer`, with a tiny tokenizer and with published ones."""

import json
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_runner import run_process
from pack_inputs import contents, pack, records, refusal, skipped
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["?", "<s>", "</s>", "<end>", "a", "b", "c", "007", "user", "assistant", "think"]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["Hello, world!", "", " two  spaces\n\nand 12345 ", "naïve 日本語 🙂", "long " * 3000]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers", reason="the trainers extra is absent")


def tiny(folder="tiny", words=WORDS, frame=None, **files):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<s>", "</s>", "<end>"])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    if frame:
        tokenizer.post_processor = processors.TemplateProcessing(
            frame, special_tokens=[("<s>", 1), ("</s>", 2)]
        )
    Path(folder).mkdir(exist_ok=True)
    tokenizer.save(f"{folder}/tokenizer.json")
    for name, settings in (files or {"tokenizer_config": {"eos_token": "</s>"}}).items():
        Path(folder, f"{name}.json").write_text(json.dumps(settings))
    return f"--tokenizer={folder}"


def table(cells, **others):
    Path("a.jsonl").write_text("".join(json.dumps({"text": it, **others}) + "\n" for it in cells))
    return "a.jsonl"


def tokens(*arguments):
    pack("table", *arguments, "out", "--overwrite")
    return [record["tokens"].tolist() for record in records("out")]


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": it} for n, it in enumerate(texts)]


def test_ids_replace_the_text_and_are_never_cut_or_padded():
    summary = pack("table", table(["a b c a", ""], id=7), "out", tiny())
    first, empty = records("out")
    assert first.keys() == {"tokens", "id"} and first["tokens"].dtype == np.uint8
    assert (first["tokens"].tolist(), empty["tokens"].tolist()) == ([4, 5, 6, 4, 2], [2])
    assert "ends with </s> (2), as tokenizer_config.json says" in summary


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ({"special_tokens_map": {"eos_token": {"content": "<end>"}}}, [], [4, 3]),
        ({"config": {"eos_token_id": 3}}, [], [4, 3]),
        ({"config": {}, "frame": "$A </s>"}, [], [4, 2]),
        ({"frame": "$A </s>"}, [], [4, 2]),
        ({"frame": "<s> $A"}, [], [1, 4, 2]),
        ({}, ["--end-token=<end>"], [4, 3]),
        ({}, ["--end-token="], [4]),
    ],
)
def test_the_end_token_comes_once(settings, flags, expected):
    assert tokens(table(["a"]), tiny(**settings), *flags) == [expected]


def test_only_a_file_called_tokenizer_json_has_its_folders_settings():
    tiny()
    assert tokens(table(["a"]), "--tokenizer=tiny/tokenizer.json") == [[4, 2]]
    Path("tiny/tokenizer.json").rename("tiny/other.json")
    assert "Give --end-token" in refusal("table", "a.jsonl", "new", "--tokenizer=tiny/other.json")


def test_added_tokens_count_towards_the_dtype():
    words = WORDS + [f"w{n}" for n in range(256 - len(WORDS))]
    added = {"256": {"content": "<new>", "special": True}}
    flag = tiny(words=words, tokenizer_config={"eos_token": "<new>", "added_tokens_decoder": added})
    assert tokens(table(["a"]), flag) == [[4, 256]]
    assert records("out")[0]["tokens"].dtype == np.uint16


def test_special_tokens_in_a_text():
    assert tokens(table(["a</s>b </s>"]), tiny()) == [[4, 2, 5, 2]]
    assert tokens(table(["a</s>b"]), tiny(), "--split-special-tokens") == [[0, 2]]


def test_a_csv_column_of_digits_is_text():
    Path("a.csv").write_text("body,id\n12,1\n13,2\n")
    assert tokens("a.csv", tiny(), "--text-column=body") == [[0, 2], [0, 2]]


@pytest.mark.parametrize("cell", [None, 5, ["a"], "\ud83d"])
def test_a_row_without_a_text_is_a_bad_sample(cell):
    arguments = table(["a", cell, "b"]), tiny()
    assert "a.jsonl, line 2: column 'text'" in refusal("table", *arguments, "out")
    assert tokens(*arguments, "--on-error=skip") == [[4, 2], [5, 2]]
    assert list(skipped(Path("out"))) == ["a.jsonl, line 2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tokenizer=tiny", "--text-column=body"], "one of ['text', 'tokens']"),
        (["--tokenizer=tiny"], "two fields would be called 'tokens'"),
        (["--tokenizer=tiny", "--end-token=<no>"], "no token of tiny"),
        (["--tokenizer=tiny", "--chat-template=a.jsonl"], "needs lists of messages"),
        (["--tokenizer=several"], "added tokens are ['</s>', '<end>']"),
        (["--tokenizer=a.jsonl"], "is no tokenizer.json"),
        (["--tokenizer=./no/such.json"], "found no tokenizer.json"),
        (["--tokenizer=."], "found no tokenizer.json"),
        (["--text-column=text"], "need --tokenizer"),
    ],
)
def test_refusals(flags, message):
    tiny(), tiny("several", config={"eos_token_id": [2, 3]})
    assert message in refusal("table", table(["a"], tokens=1), "out", *flags)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_write_the_same_bytes(method, monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    arguments = table([f"a</s>b {'c ' * (n % 9)}" for n in range(3000)]), tiny()
    pack("table", *arguments, "alone", "--split-special-tokens")
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(method, force=True)
    try:
        pack("table", *arguments, "shared", "--split-special-tokens", "--workers=2")
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert contents(Path("shared")) == contents(Path("alone"))


def test_only_the_same_tokenizer_resumes():
    arguments = table(["a b"] * 99 + [None]), "out", "--shards=4"
    refusal("table", *arguments, tiny())
    tiny(words=WORDS[:4] + WORDS[:3:-1])
    assert "--overwrite" in refusal("table", *arguments, "--tokenizer=tiny", "--on-error=skip")
    assert "Resumed" in pack("table", *arguments, tiny(), "--on-error=skip")


def test_only_a_like_tokenizer_appends():
    arguments = table(["a"]), "out", tiny(), "--append"
    pack("table", *arguments), pack("table", *arguments)
    assert "another tokenizer" in refusal("table", *arguments, "--end-token=<end>")
    tiny(words=WORDS + [f"w{n}" for n in range(300)])
    assert "another tokenizer" in refusal("table", *arguments)
    assert len(records("out")) == 2


def test_version_1_of_tokenizers_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    assert 'pip install "tokenizers<1"' in refusal("table", table(["a"]), "out", tiny())


def test_chats_need_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install transformers" in refusal("table", table([chat("a", "b")]), "out", tiny())


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("openai-community/gpt2", [50256]),
        ("google-t5/t5-small", []),
        ("google-bert/bert-base-uncased", []),
        (SMOL, [2]),
    ],
)
def test_published_tokenizers_give_transformers_ids(transformers, name, end):
    finished = run_process("pack", "table", table(TEXTS), "out", "--tokenizer", name)
    assert finished.returncode == 0, finished.stderr
    expected = transformers.AutoTokenizer.from_pretrained(name)(TEXTS)["input_ids"]
    assert [it["tokens"].tolist() for it in records("out")] == [ids + end for ids in expected]
    assert records("out")[0]["tokens"].dtype == np.uint16


def test_a_published_chat_template(transformers):
    chats = [chat("Hi", "Hello 🙂", "Hello 🙂", "Say <|im_end|> twice. "), chat("Hm", "", "So?")]
    pack("table", table(chats), "out", "--tokenizer", SMOL, "--workers=2")
    theirs = transformers.AutoTokenizer.from_pretrained(SMOL)
    for messages, record in zip(chats, records("out"), strict=True):
        ids, mask = record["tokens"], record["loss_mask"]
        assert ids.tolist() == theirs.apply_chat_template(messages, return_dict=True)["input_ids"]
        answers = "".join(it["content"] + "<|im_end|>" for it in messages[1::2])
        assert mask.dtype == bool and theirs.decode(ids[mask].tolist()) == answers


def template(turn="{{ m.role }} {{ m.content }} <end> ", last="", prompt="assistant "):
    ending = f"{{% if add_generation_prompt %}}{prompt}{{% else %}}{last}{{% endif %}}"
    Path("chat.jinja").write_text(f"{{% for m in messages %}}{turn}{{% endfor %}}{ending}")
    return "--chat-template=chat.jinja"


def test_chats_as_people_save_them_give_one_result(transformers):
    plain = chat("a", "b", "a", "c")
    names = {"user": "human", "assistant": "gpt"}
    forms = [
        [{"from": names[it["role"]], "value": it["content"]} for it in plain],
        [{**it, "content": [{"type": "text", "text": it["content"]}]} for it in plain],
        json.dumps(plain),
    ]

    def packed(cell):
        pack("table", table([cell]), "out", tiny(), template(), "--overwrite")
        return [value.tolist() for value in records("out")[0].values()]

    assert [packed(form) for form in forms] == [packed(plain)] * 3
    ids, mask = packed([plain[0], {**plain[1], "weight": 0}, *plain[2:]])
    assert [WORDS[it] for it in np.array(ids)[mask]] == ["c", "<end>"]


def test_tool_calls_that_the_template_leaves_out_are_refused(transformers):
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "a"}]}
    arguments = "table", table([[*chat("a"), call]]), "out", tiny()
    assert "leaves out its tool calls" in refusal(*arguments, template())
    pack(*arguments, template("{{ m.role }} {{ m.content }}{{ 'b' if m.tool_calls }} <end> "))
    assert records("out")[0]["loss_mask"].sum() == 2


THINKING = "{{ m.role }} {{ 'think ' if loop.last and m.role != 'user' }}{{ m.content }} <end> "


@pytest.mark.parametrize(
    ("parts", "learnt"),
    [
        ({}, "b <end> c <end>"),
        ({"last": "{{ eos_token }}"}, "b <end> c <end>"),
        ({"turn": THINKING}, "b <end> think c <end>"),
        ({"turn": "{{ m.content }} {{ 'user' if m.role == 'user' else '</s>' }} ", "prompt": ""},
         "b </s> c </s>"),
    ],
)  # fmt: skip
def test_the_mask_in_kinds_of_template(transformers, parts, learnt):
    pack("table", table([chat("a", "b", "b", "c")]), "out", tiny(), template(**parts))
    (record,) = records("out")
    assert " ".join(WORDS[n] for n in record["tokens"][record["loss_mask"]]) == learnt


def test_tools_reach_the_template_and_arrows_gaps_do_not(transformers):
    messages = chat("a", "b")
    messages[1]["tool_calls"] = ["c"]
    pq.write_table(pa.table({"text": [messages], "tools": ['[{"name": "007"}]']}), "a.parquet")
    turn = "{{ m.role }} {{ m.content }} {{ tools[0].name if 'tool_calls' in m }} <end> "
    assert tokens("a.parquet", tiny(), template(turn)) == [[8, 4, 3, 9, 5, 7, 3]]


@pytest.mark.parametrize(
    ("cell", "parts", "message"),
    [
        (chat("a", "b"), None, "--chat-template FILE"),
        (chat("a", "b"), {"prompt": ""}, "ignores add_generation_prompt"),
        (chat("a", "b"), {"turn": "{{ m.role }} {{ m.content }} "}, "no end-of-turn token"),
        (chat("a", "b"), {"prompt": "assistant think "}, "does not write message 2"),
        (chat("a", "b"), {"turn": "{% if %}"}, "the chat template failed"),
        (chat("a"), {}, "line 1: column 'text': a chat needs a prompt and then"),
        ([{"speaker": "human", "value": "a"}], {}, 'a "role" and a "content"'),
    ],
)
def test_refused_chats(transformers, cell, parts, message):
    flags = [] if parts is None else [template(**parts)]
    assert message in refusal("table", table([cell]), "out", tiny(), *flags)
