"""RealMLP under the gate, with pytabkit as its reference."""
