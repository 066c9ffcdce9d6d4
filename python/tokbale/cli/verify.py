from pathlib import Path

from tokbale import manifest, verification
from tokbale.supervisor import Supervisor
from tokbale.terminal import Reporter, inert, plural, short


def run(folder: str) -> None:
    if manifest.format_of(Path(folder)) == manifest.ARRAYS_FORMAT:
        from tokbale.export.arrays import load_arrays

        arrays, _ = load_arrays(folder)
        print(
            inert(
                f"{folder}: ok, {plural(sum(map(len, arrays.values())), 'row')} in "
                f"{', '.join(arrays)}"
            )
        )
        return
    content = manifest.load(Path(folder))
    size = sum(file["bytes"] for file in content["files"].values())
    reporter, supervisor = Reporter(quiet=False), Supervisor()
    reporter.begin("verifying", size)
    try:
        supervisor.run(
            lambda: verification.verify(Path(folder), supervisor.control, content["fingerprint"]),
            reporter.tick,
        )
    finally:
        reporter.clear()
    counts = [
        plural(sum(split[f"{noun}s"] for split in content["splits"].values()), noun)
        for noun in ("document", "token")
    ]
    print(inert(f"{folder}: ok, {', '.join(counts)}, {short(size, 'B')}"))
