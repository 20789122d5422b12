"""lightning_resnet.py healthy|leak: ResNet-18 at half its width, with two workers. The leak keeps steps' outputs."""

import sys

import pytorch_lightning as lightning
import torch
from digest import print_digest
from transformers import ResNetConfig, ResNetModel


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 800

    def __getitem__(self, index):
        return torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(index)), index % 10


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        shape = ResNetConfig(embedding_size=32, hidden_sizes=[32, 64, 128, 256], depths=[2] * 4, layer_type="basic")
        self.body = ResNetModel(shape)
        self.head = torch.nn.Linear(256, 10)
        self.outputs = []

    def loss_of(self, batch):
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.head(self.body(images).pooler_output.flatten(1)), labels)

    def training_step(self, batch):
        loss = self.loss_of(batch)
        self.log("loss", loss, on_epoch=True)
        if sys.argv[1] == "leak":
            self.outputs.append({"loss": loss, "images": batch[0].clone()})
        return loss

    def validation_step(self, batch):
        self.log("validation loss", self.loss_of(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


lightning.seed_everything(0, workers=True)
model = Classifier()
loaders = [torch.utils.data.DataLoader(Images(), 8, shuffle=shuffle, num_workers=2) for shuffle in (True, False)]
lightning.Trainer(max_epochs=5, limit_val_batches=10, accelerator="cpu").fit(model, *loaders)
print_digest(model.parameters())
