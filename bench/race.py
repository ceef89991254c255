"""Accuracy against time on images: each effort of `fastelm.fit`, beside networks in PyTorch."""

import argparse
import json
import math
from pathlib import Path

import numpy as np
import torch
from torch import nn

import data
import fastelm
from measuring import timed

BATCH_SIZE = 128
# Each length is a run of its own, since the schedule depends on it. The CNN gains nothing from 27.
EPOCHS = {"MLP": (1, 3, 9, 27), "CNN": (1, 3, 9)}
SETS = {
    "flat": data.wide,
    "fashion_mnist": lambda folder: data.images("fashion_mnist", folder),
    "cifar10": lambda folder: data.images("cifar10", folder),
}


def convolutional_network(n_channels, side, n_classes):
    network = nn.Sequential()
    for n_filters in (32, 64, 128):
        network.append(nn.Conv2d(n_channels, n_filters, 3, padding="same", bias=False))
        network.extend([nn.MaxPool2d(2), nn.BatchNorm2d(n_filters), nn.ReLU()])
        n_channels, side = n_filters, side // 2
    network.extend([nn.Flatten(), nn.Linear(n_channels * side**2, n_classes)])
    return network.to(memory_format=torch.channels_last)


class Backpropagation:
    """A CNN for images, or an MLP for rows, trained by AdamW on a one-cycle schedule."""

    def __init__(self, epochs):
        self.epochs = epochs

    def fit(self, X, y):
        torch.manual_seed(0)
        self.mean, self.deviation = float(X[::20].mean()), float(X[::20].std())
        inputs, labels, n_classes = self._tensor(X), torch.tensor(y).long(), int(y.max()) + 1
        if X.ndim == 2:
            layers = nn.Linear(X.shape[1], 256), nn.ReLU(), nn.Linear(256, n_classes)
            self.network = nn.Sequential(*layers)
        else:
            self.network = convolutional_network(*inputs.shape[1:3], n_classes)
        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05, fused=True)
        n_steps = self.epochs * math.ceil(len(y) / BATCH_SIZE)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=n_steps)
        criterion, is_colour = nn.CrossEntropyLoss(label_smoothing=0.1), X.ndim == 4
        for _ in range(self.epochs):
            for rows in torch.randperm(len(y)).split(BATCH_SIZE):
                batch = inputs[rows]
                if is_colour and torch.rand(()) < 0.5:
                    batch = batch.flip(-1)
                optimiser.zero_grad()
                criterion(self.network(batch), labels[rows]).backward()
                optimiser.step()
                schedule.step()
        return self

    @torch.inference_mode()
    def predict(self, X):
        self.network.eval()
        scores = [self.network(batch) for batch in self._tensor(X).split(1000)]
        return torch.cat(scores).argmax(dim=1).numpy()

    def _tensor(self, X):
        standardised = (torch.tensor(X, dtype=torch.float32) - self.mean) / self.deviation
        if X.ndim == 3:
            standardised = standardised[..., None]
        return standardised if X.ndim == 2 else standardised.movedim(-1, 1)


def race(X, y, X_test, y_test):
    """Return each contender's runs, as their seconds to fit and their test accuracy."""

    def run(title, fit, **params):
        model, seconds = timed(fit, X, y, **params)
        accuracy = float(np.mean(model.predict(X_test) == y_test))
        print(f"  {title}: {accuracy:.4f} in {seconds:.1f} s", flush=True)
        return seconds, accuracy

    efforts, network = ("quick", "balanced", "thorough"), "MLP" if X.ndim == 2 else "CNN"
    return {
        "fastelm": [run(name, fastelm.fit, effort=name, random_state=0) for name in efforts],
        network: [run(f"{network}, {n} epochs", Backpropagation(n).fit) for n in EPOCHS[network]],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help=data.DATA_HELP)
    parser.add_argument("--out", default="race.json", help="for chart.py")
    options = parser.parse_args()
    results = {}
    for name, read in SETS.items():
        print(name)
        results[name] = race(*read(options.data))
        Path(options.out).write_text(json.dumps(results))
