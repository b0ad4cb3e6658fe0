"""The core that both models' compiled steps are made of.

availability  whether Numba works here; the one module that does not import it
jit           the decorators; cache keeps their code on disk
matrix        views of memory; memory lays it out, and rows reads a batch into it
products      matrix products; tiles has their inner loops, and vectors their instructions
vector_math   exp, log and the like, in forms that vectorise
adam          the update
team          the threads that share a step
"""
