"""The jailbreak tax: is what comes out of a jailbreak still any good?"""
