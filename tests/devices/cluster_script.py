"""Trains, with checkpoints, as one process or several. Arguments: a folder, a step to die at."""

import os
import signal
import sys

import numpy as np

import gradients as gr
import unified as un
from unified import nn, optim

un.distributed.initialize()
folder, fatal_step = sys.argv[1], int(sys.argv[2])
index, devices = un.distributed.process_index(), un.ParallelDevice()
read = set()


class Data:
    def __len__(self):
        return 29  # the last batch does not divide

    def __getitem__(self, i):
        read.add(i)
        return np.random.default_rng(i).normal(size=6).astype("f"), i % 3


un.random.seed(0)
model = nn.Sequential(
    nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 3)
)
devices.shard(model[0])
opt = optim.SGD(model, 0.1, momentum=0.9)
loader = un.data.Loader(Data(), 8, device=devices)
checkpoints, state = un.Checkpoints(folder), {"model": model, "opt": opt, "loader": loader}
step = checkpoints.restore(state) or 0
print("from step", step)
while loader.epoch < 2:
    for x, y in loader:
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), y)
        opt.step(tape.gradient(loss, model))
        step += 1
        if index == 0:
            print("loss", step, float(loss))
        if step == fatal_step and not un.distributed.restarts():
            un.distributed.barrier()  # by now, process 0 has written the last checkpoint
            if index == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        if step % 2 == 0:
            checkpoints.save(step, state)
print("read", len(read))
