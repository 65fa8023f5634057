"""A small `.pt2` and a small `.gguf`, each written by its maker's library."""

import gguf
import numpy as np


def export_pt2(path):
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.conv = (
                torch.nn.Embedding(30, 16),
                torch.nn.Conv1d(16, 32, 3, padding="same"),
            )
            self.norm, self.head = torch.nn.BatchNorm1d(32), torch.nn.Linear(16, 20)

        def forward(self, ids):
            with torch.no_grad():
                places = torch.arange(ids.shape[1] * 2)[::2, None].float().sin()
            x = self.norm(self.conv((self.words(ids) + places).mT)).relu_()
            q, k = x.mT.chunk(2, -1)
            x = torch.nn.functional.scaled_dot_product_attention(q, k, k, is_causal=True)
            return self.head(x).topk(3)

    torch.manual_seed(0)
    sizes = {"ids": {1: torch.export.Dim("tokens", min=2, max=64)}}
    model = Model().eval()
    torch.export.save(
        torch.export.export(model, (torch.arange(7)[None],), dynamic_shapes=sizes), path
    )
    return model


def write_gguf(path):
    """Returns each matrix as the library decodes it."""
    rng, writer, decoded = np.random.default_rng(0), gguf.GGUFWriter(path, "llama"), {}
    writer.add_token_list(["a", "b"])
    kinds = {
        "token_embd": "Q8_0",
        "blk.0.attn_q": "Q4_0",
        "blk.1.attn_q": "Q4_0",
        "blk.0.ffn_up": "F16",
    }
    for name, kind in {**kinds, "blk.0.ffn_gate": "BF16", "blk.0.ffn_down": "TQ2_0"}.items():
        form = gguf.GGMLQuantizationType[kind]
        stored = gguf.quantize(rng.standard_normal((12, 256), np.float32), form)
        writer.add_tensor(f"{name}.weight", stored, raw_dtype=form)
        decoded[f"{name}.weight"] = gguf.dequantize(stored, form)
    writer.add_tensor("output_norm.weight", np.ones(256, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return decoded
