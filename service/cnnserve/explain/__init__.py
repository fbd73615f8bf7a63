"""Why a model answered so: occlusion heat maps and feature maps, with no need of torch."""
