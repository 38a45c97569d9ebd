"""Rules made from models. Each library is imported only when its adapter is used."""
