"""Calls of a program that calls Python."""

from cases import Setting, Work, case, source


@case("call with one host callback", 3, None, scales=False)
def _(s: Setting) -> Work:
    host, module = source(16), s.lib.module
    like = module.ShapeDtypeStruct(host.shape, host.dtype)
    x, run = s.lib.put(host), module.jit(lambda x: module.pure_callback(lambda a: a + a, like, x))
    return Work(lambda: run(x).block_until_ready(), host + host)
