from importlib.util import find_spec

import torch

torch.ops.load_library(find_spec("clamp_add._C").origin)
clamp_add = torch.ops.example.clamp_add
