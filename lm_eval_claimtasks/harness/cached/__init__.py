"""The `hf-multimodal-cached` backend: each image and each shared prefix is computed once."""
