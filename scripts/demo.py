"""Equalize a photograph on an emulated RK3288, and draw it before and after."""

import shlex
import subprocess
import sys
from pathlib import Path

import skimage.data
from PIL import Image, ImageOps

FOLDER = Path("results/demo")
SIZE = (1920, 1080)


def invoke(*words: str) -> None:
    print(f"\n$ invoke {shlex.join(words)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "invoke", *words]):
        sys.exit(status)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    photo = FOLDER / "photo.png"
    # A launch at dusk, by SpaceX, in the public domain: dark enough to gain from equalizing.
    before = ImageOps.fit(Image.fromarray(skimage.data.rocket()).convert("L"), SIZE)
    before.save(photo)

    invoke("build", "--board", "rk3288", "--program", "equalize")
    run = ["run", "--program", "equalize", "--input", f"src={photo}", "--out", str(FOLDER / "run")]
    invoke("deploy", "--at", "emulator", *run, "validate")

    both = Image.new("L", (2 * SIZE[0], SIZE[1]))
    both.paste(before)
    both.paste(Image.open(FOLDER / "run" / "dst.png"), (SIZE[0], 0))
    both.save(FOLDER / "before-and-after.png")
    print(f"\nBefore and after: {FOLDER / 'before-and-after.png'}")
    print("To go on from here: . .venv/bin/activate && invoke --list")


if __name__ == "__main__":
    main()
