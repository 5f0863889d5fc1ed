"""The `hf-multimodal-cached` backend: the harness's side of `engines.vlm`."""
