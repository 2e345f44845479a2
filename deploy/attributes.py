"""ACUMEN's 17 camouflage attributes, in the order of label files and of a model's `attributes` output."""

GROUPS = {
    "surroundings": (
        "environmental pattern matching",
        "clutter noise disruption",
        "environmental motion dazzle",
        "environmental shading",
        "environmental textures",
    ),
    "the object itself": (
        "colour matching",
        "shape mimicry",
        "behaviour mimicry",
        "texture adapting",
        "shadow minimisation",
        "edge diffusion",
    ),
    "imaging quality": (
        "blur",
        "low resolution",
        "improper exposure",
        "compression artefacts",
        "object size",
        "object placement",
    ),
}
ATTRIBUTES = tuple(name for names in GROUPS.values() for name in names)
