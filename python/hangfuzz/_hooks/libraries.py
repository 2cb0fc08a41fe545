"""Libraries on top of torch. Each is patched only if the job imports it."""

from .registry import Hook

_SHRINKING, _OFFLINE = "--shrink-model", "keeping trackers offline"
_CONNECTORS = [
    f"{name}.trainer.connectors.data_connector" for name in ("lightning.pytorch", "pytorch_lightning")
]

LIGHTNING_LOADERS = [Hook(f"{name}:_process_dataloader", "--short-epochs", lazy=True) for name in _CONNECTORS]
LIGHTNING_LIMITS = [Hook(f"{name}:_parse_num_batches", "--short-epochs", lazy=True) for name in _CONNECTORS]
READ_CONFIG = (
    Hook("transformers.configuration_utils:PretrainedConfig.from_pretrained", _SHRINKING, lazy=True),
    Hook("transformers.models.auto.configuration_auto:AutoConfig.from_pretrained", _SHRINKING, lazy=True),
)
NEW_MODEL = Hook("transformers.modeling_utils:PreTrainedModel.__init__", _SHRINKING, lazy=True)
READ_MODEL = Hook("transformers.modeling_utils:PreTrainedModel.from_pretrained", _SHRINKING, lazy=True)
SAVE_SAFETENSORS = Hook("safetensors.torch:save_file", "shape-only tensors", lazy=True)
WANDB_INIT = Hook("wandb:init", _OFFLINE, lazy=True)
WANDB_LOGIN = Hook("wandb:login", _OFFLINE, lazy=True)
MLFLOW_ADDRESS = Hook("mlflow:set_tracking_uri", _OFFLINE, lazy=True)
GENERATE = Hook("transformers.generation.utils:GenerationMixin.generate", "varying generation", lazy=True)
