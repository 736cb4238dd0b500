# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/88684"
# ///
"""The state of a CyclicLR scheduler cannot be pickled."""

import pickle

import torch

knob = torch.zeros(2, requires_grad=True)
sgd = torch.optim.SGD([knob], lr=0.01, momentum=0.8)
schedule = torch.optim.lr_scheduler.CyclicLR(sgd, 0.01, 0.2)
pickle.dumps(schedule.state_dict())
