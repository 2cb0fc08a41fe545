"""Shrink the vocabulary, so that the ranks sample the end token at different steps."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import transformers_fsdp_generate as job

job.main(vocab_size=8)
