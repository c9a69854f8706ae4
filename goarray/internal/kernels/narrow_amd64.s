#include "textflag.h"
#include "flush_amd64.h"

// Two rows at a time, of which the second is the first again if only one is left.
#define ONE \
	VMASKMOVPS (R12), Y14, Y4; \
	VBROADCASTSS (SI)(AX*1), Y6; VFMADD231PS Y4, Y6, Y0; \
	VBROADCASTSS (R13)(AX*1), Y7; VFMADD231PS Y4, Y7, Y1
#define TWO ONE; VMASKMOVPS 32(R12), Y15, Y5; VFMADD231PS Y5, Y6, Y2; VFMADD231PS Y5, Y7, Y3
#define INPUTS(label, BODY) \
label: \
	BODY; \
	ADDQ R11, R12; \
	ADDQ $4, AX; \
	CMPQ AX, R10; \
	JLT  label

// func narrowProducts(y, x, w *float32, batch, rows, inputs, outputs int, mask *int32)
TEXT ·narrowProducts(SB), NOSPLIT, $8-64
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ y+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ w+16(FP), BX
	MOVQ batch+24(FP), R8
	MOVQ inputs+40(FP), R10
	MOVQ outputs+48(FP), R11
	SHLQ $2, R10
	SHLQ $2, R11
	MOVQ mask+56(FP), AX
	VMOVUPS (AX), Y14
	VMOVUPS 32(AX), Y15

matrix:
	MOVQ rows+32(FP), R9

pair:
	LEAQ (SI)(R10*1), R13
	LEAQ (DI)(R11*1), DX
	CMPQ R9, $1
	CMOVQEQ SI, R13
	CMOVQEQ DI, DX
	VXORPS Y0, Y0, Y0; VXORPS Y1, Y1, Y1; VXORPS Y2, Y2, Y2; VXORPS Y3, Y3, Y3
	MOVQ BX, R12
	XORQ AX, AX
	CMPQ R11, $32
	JGT  two
	INPUTS(one, ONE)
	CMPQ R11, $32
	JEQ  whole
	VMASKMOVPS Y0, Y14, (DI); VMASKMOVPS Y1, Y14, (DX)
	JMP  stored
	INPUTS(two, TWO)
	VMASKMOVPS Y2, Y15, 32(DI); VMASKMOVPS Y3, Y15, 32(DX)

whole:
	VMOVUPS Y0, (DI); VMOVUPS Y1, (DX)

stored:
	LEAQ (R13)(R10*1), SI
	LEAQ (DX)(R11*1), DI
	SUBQ $2, R9
	JGT  pair
	MOVQ R12, BX
	DECQ R8
	JNE  matrix
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET

#define DOUBLES(first, second, sums) VFMADD231PD first, Y4, sums; VFMADD231PD second, Y5, sums

// func doubleDots(sums *[4]float64, x, w *float64, n, pitch int)
TEXT ·doubleDots(SB), NOSPLIT, $8-40
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ sums+0(FP), DI
	MOVQ x+8(FP), DX
	MOVQ w+16(FP), SI
	MOVQ n+24(FP), CX
	MOVQ pitch+32(FP), BX
	LEAQ (SI)(BX*2), R9
	LEAQ (SI)(BX*4), R10
	VXORPD Y0, Y0, Y0; VXORPD Y1, Y1, Y1; VXORPD Y2, Y2, Y2; VXORPD Y3, Y3, Y3

more:
	VMOVUPD (DX), Y4
	VMOVUPD 32(DX), Y5
	DOUBLES((SI), 32(SI), Y0)
	DOUBLES((SI)(BX*1), 32(SI)(BX*1), Y1)
	DOUBLES((R9), 32(R9), Y2)
	DOUBLES((R9)(BX*1), 32(R9)(BX*1), Y3)
	PREFETCHT1 (R10); PREFETCHT1 64(R10); PREFETCHT1 128(R10); PREFETCHT1 192(R10) // the next four rows
	ADDQ $256, R10
	ADDQ $64, DX
	ADDQ $64, SI
	ADDQ $64, R9
	SUBQ $8, CX
	JGT  more
	VHADDPD Y1, Y0, Y0
	VHADDPD Y3, Y2, Y2
	VPERM2F128 $0x20, Y2, Y0, Y1
	VPERM2F128 $0x31, Y2, Y0, Y3
	VADDPD Y1, Y3, Y0
	VMOVUPD Y0, (DI)
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET
