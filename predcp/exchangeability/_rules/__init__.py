"""Make rules from models. Each optional library is imported only when its adapter is used."""
