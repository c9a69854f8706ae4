#include "textflag.h"

// These follow C's calling convention.

TEXT before<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $·forkHooks(SB), R9
	MOVD 0(R9), R9
	CBZ R9, 2(PC)
	JMP (R9)
	RET

TEXT inParent<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $·forkHooks(SB), R9
	MOVD 8(R9), R9
	CBZ R9, 2(PC)
	JMP (R9)
	RET

TEXT inChild<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $·forkHooks(SB), R9
	MOVD ZR, 0(R9)
	MOVD ZR, 8(R9)
	RET

DATA ·forkHandlers+0(SB)/8, $before<>(SB)
DATA ·forkHandlers+8(SB)/8, $inParent<>(SB)
DATA ·forkHandlers+16(SB)/8, $inChild<>(SB)
GLOBL ·forkHandlers(SB), NOPTR, $24
