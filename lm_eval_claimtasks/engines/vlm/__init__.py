"""Replies of a vision-language model, with each image and each shared prefix computed once."""
