"""A folder of photos beside a folder of masks."""

from pathlib import Path

from model.data.folders import MASK_FOLDERS, files_below, image_folder, subfolders
from model.data.masks import MaskFile
from model.data.readers.listing import Listing


def read_mask_folders(folder: Path, listing: Listing) -> bool:
    for masks in subfolders(folder, MASK_FOLDERS):
        if paths := files_below(masks):
            pairs = listing.pair(image_folder(folder), masks, paths)
            for image, mask in pairs.paired.items():
                listing.add(image, MaskFile(mask, listing.foreground))
            listing.problems += [f"{image}: has no mask in {masks}" for image in pairs.alone]
            listing.formats.add("masks")
            return True
    return False
