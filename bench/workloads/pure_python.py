"""A healthy loop with no PyTorch in it: it builds records, writes and parses them as JSON, and counts words."""

import json
from collections import Counter
from collections.abc import Callable


def build() -> Callable[[], None]:
    words = [f"word{index * 7919 % 97}" for index in range(400)]

    def step() -> None:
        records = [{"id": index, "text": " ".join(words[index : index + 8])} for index in range(100)]
        counts = Counter(word for record in json.loads(json.dumps(records)) for word in record["text"].split())
        sorted(counts.items(), key=lambda item: -item[1])

    return step
