"""The end of the demo: imports each named package and gives it a little real work."""

import importlib
import io
import sys
import tempfile
from types import ModuleType


def try_torch(torch: ModuleType) -> str:
    x = torch.tensor(3.0, requires_grad=True)
    (x**2).backward()
    return f"the slope of x*x at 3 is {x.grad.item():g}"


def try_sentencepiece(sentencepiece: ModuleType) -> str:
    model = io.BytesIO()
    text = ["plan the builds", "build the plan", "resume the builds", "rebuild nothing"] * 20
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, model_type="bpe", vocab_size=40, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode("rebuild the plan")
    return f"a new tokenizer encodes 'rebuild the plan' as {pieces}"


def try_tensorboard(tensorboard: ModuleType) -> str:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with tempfile.TemporaryDirectory() as folder:
        writer = importlib.import_module("tensorboard.summary").Writer(folder)
        writer.add_scalar("loss", 0.5, step=1)
        writer.close()
        return f"wrote and read back {EventAccumulator(folder).Reload().Tags()['tensors']}"


TRIALS = {"torch": try_torch, "sentencepiece": try_sentencepiece, "tensorboard": try_tensorboard}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        package = importlib.import_module(name)
        print(f"{name} {package.__version__}: {TRIALS[name](package)}")
