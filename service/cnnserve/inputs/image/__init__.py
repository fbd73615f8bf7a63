"""Pictures: decoding, colour and framing."""
