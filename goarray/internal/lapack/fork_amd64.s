#include "textflag.h"

// These follow C's calling convention.

TEXT before<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·forkHooks+0(SB), AX
	TESTQ AX, AX
	JZ 2(PC)
	JMP AX
	RET

TEXT inParent<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·forkHooks+8(SB), AX
	TESTQ AX, AX
	JZ 2(PC)
	JMP AX
	RET

TEXT inChild<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $0, ·forkHooks+0(SB)
	MOVQ $0, ·forkHooks+8(SB)
	RET

DATA ·forkHandlers+0(SB)/8, $before<>(SB)
DATA ·forkHandlers+8(SB)/8, $inParent<>(SB)
DATA ·forkHandlers+16(SB)/8, $inChild<>(SB)
GLOBL ·forkHandlers(SB), NOPTR, $24
