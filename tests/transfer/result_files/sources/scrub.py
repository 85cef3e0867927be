"""Takes this machine's name and folders out of what the tools wrote."""

import re
import sys
from pathlib import Path

from inspect_ai.log import EvalLog, read_eval_log, write_eval_log


def scrubbed(text):
    for folder in (sys.prefix, sys.base_prefix, Path.cwd()):
        text = text.replace(f"{folder}/", "")
    # Coloured tracebacks have their paths in pieces.
    text = re.sub(r'("traceback_ansi": ?)"(?:[^"\\]|\\.)*"', r'\1""', text)
    return re.sub(r' hostname="[^"]*"', "", text)


for path in Path(sys.argv[1]).rglob("*.*"):
    if path.suffix != ".eval":
        path.write_text(scrubbed(path.read_text()))
    elif "Traceback" in (text := read_eval_log(path).model_dump_json()):
        path.unlink()
        write_eval_log(EvalLog.model_validate_json(scrubbed(text)), path)
