"""StyleGAN2's layers as their definitions read, one sample and one tap at a time."""

import math

import torch
from torch.nn import functional

TAPS = (1, 3, 3, 1)


def act(x):
    return math.sqrt(2) * functional.leaky_relu(x, 0.2)


def slow_filter(x, before, after):
    padded = functional.pad(x, (before, after, before, after))
    side = padded.shape[-1] - 3
    return sum(TAPS[i] * TAPS[j] / 64 * padded[..., i : i + side, j : j + side] for i in range(4) for j in range(4))


def stuff_zeros(x):
    stuffed = x.new_zeros(*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3])
    stuffed[..., ::2, ::2] = x
    return stuffed


def slow_dense(x, layer, multiplier=1.0):
    return x @ layer.weight.T * multiplier / math.sqrt(x.shape[-1]) + layer.bias * multiplier


def slow_conv(x, layer, *, down=False):
    kernel, weight = layer.weight.shape[-1], layer.weight / math.sqrt(layer.weight[0].numel())
    if not down:
        return functional.conv2d(x, weight, layer.bias, padding=kernel // 2)
    padding = 2 if kernel == 3 else 1
    return functional.conv2d(slow_filter(x, padding, padding), weight, layer.bias)[..., ::2, ::2]


def slow_modulated(x, w, layer, noise, *, up=False):
    """One sample, with a weight of its own."""
    weight = layer.weight * slow_dense(w, layer.affine)[:, None, None]
    weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
    if up:
        spread = functional.conv2d(functional.pad(stuff_zeros(x), (2, 1, 2, 1)), weight.flip(2, 3))
        y = 4 * slow_filter(spread, 1, 1)
    else:
        y = functional.conv2d(x, weight, padding=1)
    return act(y + layer.noise_strength * noise + layer.bias[:, None, None])


def slow_to_image(x, w, layer):
    weight = layer.weight * slow_dense(w, layer.affine)[:, None, None] / math.sqrt(x.shape[1])
    return functional.conv2d(x, weight, layer.bias)


def slow_synthesis(synthesis, ws, noise):
    """One sample from `ws` [slots, latent_dim] and a list of noise maps."""
    x = slow_modulated(synthesis.b4.const[None], ws[0], synthesis.b4.conv1, noise[0])
    image = slow_to_image(x, ws[1], synthesis.b4.torgb)
    for k in range(3, len(ws) // 2 + 2):
        block = getattr(synthesis, f"b{2**k}")
        x = slow_modulated(x, ws[2 * k - 5], block.conv0, noise[2 * k - 5], up=True)
        x = slow_modulated(x, ws[2 * k - 4], block.conv1, noise[2 * k - 4])
        image = 4 * slow_filter(stuff_zeros(image), 2, 1) + slow_to_image(x, ws[2 * k - 3], block.torgb)
    return image[0]


def slow_discriminator(discriminator, images):
    """Logits of one group of up to four images."""
    side = images.shape[-1]
    x = act(slow_conv(images, getattr(discriminator, f"b{side}").fromrgb))
    while x.shape[-1] > 4:
        block = getattr(discriminator, f"b{x.shape[-1]}")
        main = act(slow_conv(act(slow_conv(x, block.conv0)), block.conv1, down=True))
        x = (main + slow_conv(x, block.skip, down=True)) / math.sqrt(2)
    deviation = (x.var(0, correction=0) + 1e-8).sqrt().mean()
    x = act(slow_conv(torch.cat([x, deviation.expand(len(x), 1, 4, 4)], 1), discriminator.b4.conv))
    return slow_dense(act(slow_dense(x.flatten(1), discriminator.b4.fc)), discriminator.b4.out)[:, 0]
