"""A CenterNet with a backbone of its own: MobileNetV2's first four blocks, with the heads on their 24 channels.

anchorless export model_best.pth -o billiards --network examples/billiards.py:Billiards --size 512x320 \
    --mean 0.03248337,0.33954524,0.15064196 --std 0.10119884,0.16578916,0.10734225
"""

from torch import Tensor, nn


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, wide: int, outputs: int, stride: int) -> None:
        super().__init__()
        expand = [*conv_bn(inputs, wide, 1), nn.ReLU6()] if wide != inputs else []
        self.conv = nn.Sequential(
            *expand, *conv_bn(wide, wide, 3, stride, wide), nn.ReLU6(), *conv_bn(wide, outputs, 1)
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.residual else self.conv(x)


def head(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(24, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, outputs, 1))


class Billiards(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(*conv_bn(3, 32, 3, 2), nn.ReLU6())
        self.features = nn.Sequential(stem, Block(32, 32, 16, 1), Block(16, 96, 24, 2), Block(24, 144, 24, 1))
        self.hm, self.wh, self.reg = head(16), head(2), head(2)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        features = self.features(image)
        return {"hm": self.hm(features), "wh": self.wh(features), "reg": self.reg(features)}
