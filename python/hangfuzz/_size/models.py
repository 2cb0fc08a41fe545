"""--shrink-model for Transformers: each model is built small, and from its config alone."""

from __future__ import annotations

import ast
import functools
import os
import zlib
from collections.abc import Iterator, Set
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

from .. import _gpu
from .._gpu.gaps import refuse
from .._script import sources
from .._script.importing import after_import
from .._script.patching import Function, wrap
from .._sim import engine
from . import configs, doubts

_fixed_widths: Set[object] = set()


def _numbers_in(file: str) -> Iterator[object]:
    """The script's own layers may have a model's width written out. What it tells a config does not count."""
    tree = sources.tree_of(file)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    told = {
        word.value for call in calls if "config" in ast.unparse(call.func).lower() for word in call.keywords
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg and configs.is_no_width(node.arg):
            told.add(node.value)
        elif isinstance(node, ast.Constant) and type(node.value) is int and node not in told:
            yield node.value


@functools.cache
def _note(text: str) -> None:
    if engine.is_rank():
        engine.tell("note", text)


def _shrink(config: Any) -> None:
    if changes := configs.shrink(config, _fixed_widths):
        doubts.note_shrinking()
        _note(f"--shrink-model changed {type(config).__name__}: {', '.join(changes)}")


def _read_config(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Already here, since the script may size layers of its own by a config that no model is given."""
    result = original(*args, **kwargs)
    _shrink(result[0] if isinstance(result, tuple) else result)
    return result


def _construct(original: Function, model: Any, config: Any, *args: Any, **kwargs: Any) -> None:
    if hasattr(config, "model_type"):
        _shrink(config)
    original(model, config, *args, **kwargs)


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


def _from_pretrained(
    original: Function, cls: type, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any
) -> Any:
    name = pretrained_model_name_or_path
    # What the run has saved is really read, so that a rank which comes too early still misses it.
    if name is None or _is_shrunk(name, kwargs.get("subfolder") or ""):
        return original(cls, name, *args, **kwargs)
    name = os.fspath(name)
    kwargs.update(config=kwargs.get("config") or name, state_dict={})
    # As a checkpoint's weights do, these are the same on all ranks and draw on no generator of the script's.
    with _quietly(), _gpu.drawing_from_seed(zlib.crc32(name.encode())):
        result = original(cls, None, *args, **kwargs)
    model = result[0] if isinstance(result, tuple) else result
    quantizer = getattr(model, "hf_quantizer", None)
    if quantizer is not None:  # It acts on weights as they are read.
        method = quantizer.quantization_config.quant_method
        refuse(f"quantising a shrunk model with {getattr(method, 'value', method)}")
    model.name_or_path = model.config.name_or_path = name
    _note(f"--shrink-model gave {cls.__name__} random weights, and did not read those of {name}")
    return result


def _wrap_class_method(owner: type, name: str, around: Function) -> None:
    setattr(owner, name, vars(owner)[name].__func__)
    wrap(owner, name, around)
    setattr(owner, name, classmethod(vars(owner)[name]))


def _patch_configs(module: Any) -> None:
    _wrap_class_method(module.PretrainedConfig, "from_pretrained", _read_config)


def _patch_models(module: Any) -> None:
    wrap(module.PreTrainedModel, "__init__", _construct)
    _wrap_class_method(module.PreTrainedModel, "from_pretrained", _from_pretrained)


def _patch_auto_config(module: Any) -> None:
    _wrap_class_method(module.AutoConfig, "from_pretrained", _read_config)


def install(script: str) -> None:
    global _fixed_widths
    _fixed_widths = {number for file in sources.survey(script).files for number in _numbers_in(file)}
    after_import("transformers.configuration_utils", _patch_configs)
    after_import("transformers.models.auto.configuration_auto", _patch_auto_config)
    after_import("transformers.modeling_utils", _patch_models)
