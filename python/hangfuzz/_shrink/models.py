"""--shrink-model for Transformers: each model is built small, and from its config alone."""

from __future__ import annotations

import ast
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

from .. import _cuda
from .._base.events import Function
from .._cuda.unsupported import refuse
from .._hooks import libraries
from .._rank import Rank
from .._source.survey import survey
from .._source.syntax import tree_of
from . import configs
from .storages import ShapeOnly


def _numbers_in(file: str) -> Iterator[object]:
    """The script's own layers may have a model's width written out. What it tells a config does not count."""
    tree = tree_of(file)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    told = {
        word.value for call in calls if "config" in ast.unparse(call.func).lower() for word in call.keywords
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg and configs.is_no_width(node.arg):
            told.add(node.value)
        elif isinstance(node, ast.Constant) and type(node.value) is int and node not in told:
            yield node.value


def _is_shrunk(name: Any, subfolder: str) -> bool:
    try:
        return configs.MARK in Path(name, subfolder, "config.json").read_text()
    except (OSError, ValueError):
        return False


@contextmanager
def _quietly() -> Iterator[None]:
    """Or Transformers would list every weight as missing."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


class SmallModels:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._fixed_widths = {number for file in survey(rank.job.file).files for number in _numbers_in(file)}
        for hook in libraries.READ_CONFIG:
            hook.subscribe(self._read_config)
        libraries.NEW_MODEL.subscribe(self._construct)
        libraries.READ_MODEL.subscribe(self._from_pretrained)

    def _shrink(self, config: Any) -> None:
        if changes := configs.shrink(config, self._fixed_widths):
            self._rank.part(ShapeOnly).has_shrunk = True
            self._rank.driver.note(f"--shrink-model changed {type(config).__name__}: {', '.join(changes)}")

    def _read_config(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Already here, since the script may size layers of its own by a config that no model is given."""
        result = proceed(*args, **kwargs)
        self._shrink(result[0] if isinstance(result, tuple) else result)
        return result

    def _construct(self, proceed: Function, model: Any, config: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(config, "model_type"):
            self._shrink(config)
        proceed(model, config, *args, **kwargs)

    def _from_pretrained(
        self, proceed: Function, cls: type, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any
    ) -> Any:
        name = pretrained_model_name_or_path
        # What the run has saved is really read, so that a rank which comes too early still misses it.
        if name is None or _is_shrunk(name, kwargs.get("subfolder") or ""):
            return proceed(cls, name, *args, **kwargs)
        name = os.fspath(name)
        kwargs.update(config=kwargs.get("config") or name, state_dict={})
        # Like a checkpoint's weights, they are equal on all ranks and draw on no generator of the script's.
        with _quietly(), _cuda.drawing_from_seed(zlib.crc32(name.encode())):
            result = proceed(cls, None, *args, **kwargs)
        model = result[0] if isinstance(result, tuple) else result
        quantizer = getattr(model, "hf_quantizer", None)
        if quantizer is not None:  # It acts on weights as they are read.
            method = quantizer.quantization_config.quant_method
            refuse(f"quantising a shrunk model with {getattr(method, 'value', method)}")
        model.name_or_path = model.config.name_or_path = name
        self._rank.driver.note(
            f"--shrink-model gave {cls.__name__} random weights, and did not read those of {name}"
        )
        return result
