"""Builds the binding of rdmapulse.h. One build serves Python 3.10 and every later release."""

from setuptools import Extension, setup

ring = Extension(
    "rdmapulse._ring",
    sources=["rdmapulse/_ring.c"],
    depends=["rdmapulse/include/rdmapulse.h"],
    py_limited_api=True,
)
setup(ext_modules=[ring], options={"bdist_wheel": {"py_limited_api": "cp310"}})
