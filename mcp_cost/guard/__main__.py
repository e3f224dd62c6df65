"""Run by path, uninstalled: `hook APP EVENT`, `worker APP`, `check`, or another job below."""

import gc
import os
import sys

_JOBS = {
    "hook": "apps.driver:main",
    "notify": "features.notify.sending:main",
    "scan": "apps.reading:scan_history",
    "statusline": "features.statusline.draw:main",
}


def main(job: str, *arguments: str) -> None:
    if job in ("hook", "statusline"):
        gc.disable()  # The process is over in milliseconds.
    from mcp_cost import manifest

    if job == "check":
        manifest.load("apps.driver:main")  # Only that it can be loaded.
    elif job == "worker":
        manifest.load(f"apps.{arguments[0].replace('-', '_')}.worker:main")()
    else:
        manifest.load(_JOBS[job])(*arguments)


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main(*sys.argv[1:])
