"""How far a call's input bound is above a real count of its tokens: `python benchmarks/bounds.py`."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from remit import Usage
from remit.models import ModelRequest, OpenAIModel, Reply, UserMessage

TOKENIZER = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json"))
# A page as it was at one commit, so that editing the manual does not move the figures.
ENGLISH = subprocess.check_output(
    ["git", "show", "a5c2ae4:docs/writes.md"], cwd=Path(__file__).parent, encoding="utf-8"
)
TEXTS = {
    "English": ENGLISH[:6000],
    "JSON": json.dumps(
        [{"order": f"A-{1000 + n}", "paid": f"{n * 7}.50", "state": "sent"} for n in range(80)]
    ),
}
QUESTION = UserMessage("Which of these applies to a refund that timed out?")


def count(text):
    return len(TOKENIZER.encode(text, add_special_tokens=False))


def real(request):
    return count(request.instructions) + sum(count(message.text) for message in request.messages)


if __name__ == "__main__":
    for kind, text in TEXTS.items():
        model, first = OpenAIModel("gpt-5"), ModelRequest((QUESTION,), text)
        reply = Reply("The second.", usage=Usage(real(first), 3), model=model.name)
        later = replace(first, messages=(QUESTION, reply, QUESTION))
        ratios = {
            "first call": model.input_bound(first) / real(first),
            "with count_tokens": OpenAIModel("gpt-5", count_tokens=count).input_bound(first) / real(first),
            "later turn": model.input_bound(later) / real(later),
        }
        model._note_count(first, real(first))
        ratios["another conversation"] = model.input_bound(first) / real(first)
        print(f"{kind}, {real(first):,} tokens:", ", ".join(f"{name} {r:.2f}" for name, r in ratios.items()))
