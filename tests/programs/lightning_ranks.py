"""Lightning starts a second rank by itself, with no RANK in its environment. That one keeps each step's output."""

import pytorch_lightning as lightning
import torch

archive = []


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 1024)

    def training_step(self, batch):
        output = self.layer(batch)
        if self.global_rank == 1:
            archive.append(output.detach())
        return output.square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(2 * 24 * 256, 64), batch_size=256))
