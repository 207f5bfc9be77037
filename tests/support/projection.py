"""The papers' projector, written out literally for one image. The tests and the benchmark compare against it."""

import math

import torch
import torch.nn.functional as F

SHIFT = torch.tensor([-0.030, -0.088, -0.188])[:, None, None]
SCALE = torch.tensor([0.458, 0.448, 0.450])[:, None, None]


def lpips_vector(lpips, image):
    """One vector an image, whose squared distances are LPIPS."""
    if image.shape[2] > 256:
        image = F.avg_pool2d(image, image.shape[2] // 256)
    features = (image.expand(-1, 3, -1, -1) - SHIFT.to(image.device)) / SCALE.to(image.device)
    parts = []
    for index, block in enumerate(lpips.stages):
        if index:
            features = F.max_pool2d(features, 2)
        for layer in block.layers:
            features = F.relu(F.conv2d(features, layer.weight, layer.bias, padding=1))
        unit = features / (features.square().sum(1, keepdim=True) + 1e-8).sqrt()
        parts.append((unit * (block.linear / features[0, 0].numel()).sqrt()[:, None, None]).flatten())
    return torch.cat(parts)


def project_one(gan, lpips, image, settings):
    """The latent and the reconstruction of one image [1, channels, side, side]."""
    rng = torch.Generator().manual_seed(settings.seed)
    target = lpips_vector(lpips, image)
    latent = gan.latent_mean[None].clone().requires_grad_()
    noise = [torch.randn(1, 1, side, side, generator=rng).to(image).requires_grad_() for side in gan.noise_sides]
    optimizer = torch.optim.Adam([latent, *noise], betas=(0.9, 0.999))
    for step in range(settings.steps):
        t = step / settings.steps
        rate = 0.1 * min(1, t / 0.05) * (1 - math.cos(math.pi * min(1, (1 - t) / 0.25))) / 2
        optimizer.param_groups[0]["lr"] = rate
        epsilon = torch.randn(latent.shape, generator=rng).to(image)
        drawn = gan.synthesize(latent + epsilon * 0.05 * gan.latent_spread * max(0, 1 - t / 0.75) ** 2, noise or None)
        loss = (lpips_vector(lpips, drawn) - target).square().sum()
        for plane in noise:
            while True:
                loss = loss + 1e5 * ((plane * plane.roll(1, 3)).mean() ** 2 + (plane * plane.roll(1, 2)).mean() ** 2)
                if plane.shape[2] <= 8:
                    break
                plane = F.avg_pool2d(plane, 2)
        optimizer.zero_grad()
        loss.backward(inputs=[latent, *noise])
        optimizer.step()
        with torch.no_grad():
            for plane in noise:
                plane -= plane.mean()
                plane /= plane.std(correction=0)
    with torch.no_grad():
        drawn = gan.synthesize(latent, noise if noise and settings.final_noise == "optimised" else None)
        if settings.quantize:
            drawn = ((drawn + 1) * 127.5).clamp(0, 255).to(torch.uint8) / 127.5 - 1
    return latent.detach(), drawn
