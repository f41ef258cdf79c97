"""A SAM of the real design but of toy size, with random weights."""


def save_tiny_sam(folder):
    import torch
    from transformers import SamConfig, SamImageProcessor, SamModel

    side, width = 128, 32
    vision = {"hidden_size": width, "output_channels": width, "num_pos_feats": width // 2}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "global_attn_indexes": [0]}
    config = SamConfig(
        vision_config=vision | {"image_size": side, "mlp_dim": width, "initializer_range": 0.2},
        prompt_encoder_config={"hidden_size": width, "image_size": side},
        mask_decoder_config={"hidden_size": width, "mlp_dim": width, "num_attention_heads": 2},
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    SamModel(config).save_pretrained(folder)
    size = {"size": {"longest_edge": side}, "pad_size": {"height": side, "width": side}}
    SamImageProcessor(**size).save_pretrained(folder)
    return folder
