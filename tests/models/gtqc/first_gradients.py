"""Save the gradients of one batch; run alone and under torchrun by test_training.py."""

import sys

import torch

import qgt_data
from qgt_gtqc import Settings
from qgt_gtqc.training import ranks
from qgt_gtqc.training.trainer import build_trainer

with ranks.torchrun_group():
    trainer = build_trainer(qgt_data.load("tiny"), Settings(train_angles="always"))
    trainer.backward(trainer.inputs, trainer.graphs[:7], move_angles=True)
    if ranks.rank() == 0:
        torch.save({name: p.grad for name, p in trainer.model.named_parameters()}, sys.argv[1])
