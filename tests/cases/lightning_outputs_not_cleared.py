import argparse

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader


class Denoiser(pl.LightningModule):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed
        self.net = nn.Sequential(nn.Linear(2048, 16), nn.ReLU(), nn.Linear(16, 2048))
        self.val_outputs = []

    def training_step(self, batch, batch_idx):
        return nn.functional.mse_loss(self.net(batch + torch.randn_like(batch)), batch)

    def validation_step(self, batch, batch_idx):
        noisy = batch + torch.randn_like(batch)
        restored = self.net(noisy)
        self.val_outputs.append({"restored": restored, "error": (restored - batch).abs().mean()})

    def on_validation_epoch_end(self):
        self.log("val_error", torch.stack([out["error"] for out in self.val_outputs]).mean())
        if self.fixed:
            self.val_outputs.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    trainer = pl.Trainer(
        accelerator="cpu",
        max_steps=args.steps,
        val_check_interval=2,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    train, val = torch.randn(160, 2048), torch.randn(128, 2048)
    trainer.fit(Denoiser(args.fixed), DataLoader(train, batch_size=16), DataLoader(val, batch_size=64))
    print("trained for", trainer.global_step, "steps")


if __name__ == "__main__":
    main()
