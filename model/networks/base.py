"""What training and export need of every network."""

from torch import nn

from model.modules.backbone import Backbone


class Network(nn.Module):
    """From B x H x W x 3 BGR uint8 pixels to `mask`, and those of the others that the network has:

    mask, coarse, edge, fixation   logits, B x 1 x h x w
    side_*                         logits of earlier guesses at the mask
    presence                       the logit that the photo holds any object, B
    attributes                     shares, B x 17
    tokens                         the embedded features, B x N x `width`, for the text loss
    """

    backbone: Backbone  # the pretrained part that training tunes
    width: int = 0  # of `tokens`; 0 if it gives none
    extras: tuple[str, ...] = ()  # which of presence, attributes and fixation it gives
    prompt_width: int = 0  # if not 0, it also takes a prompt's embedding, B x prompt_width
    loss_stride: int = 1  # the losses compare maps at the input's size over this

    def fix_size(self, size: int) -> None:
        """Work out, for export, whatever depends on the input's size alone."""
        self.backbone.fix_size(size)
