#include "textflag.h"
#include "flush_amd64.h"

// Each loads eight weights as float32.
#define FLOAT32(from, to) VMOVUPS from, to
#define BFLOAT16(from, to) VPMOVZXWD from, to; VPSLLD $16, to, to
#define FLOAT16(from, to) VCVTPH2PS from, to
#define INT8(from, to) VPMOVSXBD from, to; VCVTDQ2PS to, to
#define UINT8(from, to) VPMOVZXBD from, to; VCVTDQ2PS to, to

// KINDS has a loop for each of WeightTypes, and runs the one whose index is in AX. A loop goes on at done.
#define KINDS(LOOP) \
	CMPQ AX, $1; \
	JEQ  bfloat16; \
	JLT  float32; \
	CMPQ AX, $3; \
	JEQ  int8; \
	JLT  float16; \
	LOOP(uint8, uint8More, UINT8, 1); \
	LOOP(int8, int8More, INT8, 1); \
	LOOP(float16, float16More, FLOAT16, 2); \
	LOOP(bfloat16, bfloat16More, BFLOAT16, 2); \
	LOOP(float32, float32More, FLOAT32, 4)

#define WIDEN(start, more, LOAD, size) \
start: \
	LOAD((SI), Y0); \
	VMOVUPS Y0, (DI); \
	ADDQ $(8*size), SI; \
	ADDQ $32, DI; \
	SUBQ $8, CX; \
	JGT  start; \
	JMP  done

// func widen(to *float32, from *byte, n, kind int)
TEXT ·widen(SB), NOSPLIT, $0-32
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ kind+24(FP), AX
	KINDS(WIDEN)

done:
	VZEROUPPER
	RET

// DOT takes four rows at a time, and prefetches those at R10, which come later.
#define DOT(start, more, LOAD, size) \
start: \
	VXORPS Y0, Y0, Y0; VXORPS Y1, Y1, Y1; VXORPS Y2, Y2, Y2; VXORPS Y3, Y3, Y3; \
	MOVQ SI, R8; \
	LEAQ (SI)(BX*2), R9; \
	LEAQ (SI)(BX*8), R10; \
	XORQ AX, AX; \
more: \
	VMOVUPS (DX)(AX*4), Y4; \
	LOAD((R8), Y5); VFMADD231PS Y4, Y5, Y0; \
	LOAD((R8)(BX*1), Y6); VFMADD231PS Y4, Y6, Y1; \
	LOAD((R9), Y7); VFMADD231PS Y4, Y7, Y2; \
	LOAD((R9)(BX*1), Y8); VFMADD231PS Y4, Y8, Y3; \
	PREFETCHT0 (R10); \
	PREFETCHT0 (16*size)(R10); \
	ADDQ $(32*size), R10; \
	ADDQ $(8*size), R8; \
	ADDQ $(8*size), R9; \
	ADDQ $8, AX; \
	CMPQ AX, CX; \
	JLT  more; \
	VHADDPS Y1, Y0, Y0; VHADDPS Y3, Y2, Y2; VHADDPS Y2, Y0, Y0; \
	VEXTRACTF128 $1, Y0, X1; \
	VADDPS X1, X0, X0; \
	VMOVUPS X0, (DI); \
	ADDQ $16, DI; \
	LEAQ (SI)(BX*4), SI; \
	SUBQ $4, R11; \
	JGT  start; \
	JMP  done

// func dot(results, x *float32, w *byte, rows, columns, pitch, kind int)
TEXT ·dot(SB), NOSPLIT, $8-56
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ results+0(FP), DI
	MOVQ x+8(FP), DX
	MOVQ w+16(FP), SI
	MOVQ rows+24(FP), R11
	MOVQ columns+32(FP), CX
	MOVQ pitch+40(FP), BX
	MOVQ kind+48(FP), AX
	KINDS(DOT)

done:
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET

#define ACCUMULATE(start, more, LOAD, size) \
start: \
	VMOVUPS (DI), Y4; \
	LOAD((SI), Y5); VFMADD231PS Y0, Y5, Y4; \
	LOAD((SI)(BX*1), Y6); VFMADD231PS Y1, Y6, Y4; \
	LOAD((SI)(BX*2), Y7); VFMADD231PS Y2, Y7, Y4; \
	LOAD((SI)(DX*1), Y8); VFMADD231PS Y3, Y8, Y4; \
	VMOVUPS Y4, (DI); \
	ADDQ $(8*size), SI; \
	ADDQ $32, DI; \
	SUBQ $8, CX; \
	JGT  start; \
	JMP  done

// func accumulate4(sums, x *float32, w *byte, n, pitch, kind int)
TEXT ·accumulate4(SB), NOSPLIT, $8-48
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ sums+0(FP), DI
	MOVQ x+8(FP), DX
	VBROADCASTSS (DX), Y0
	VBROADCASTSS 4(DX), Y1
	VBROADCASTSS 8(DX), Y2
	VBROADCASTSS 12(DX), Y3
	MOVQ w+16(FP), SI
	MOVQ n+24(FP), CX
	MOVQ pitch+32(FP), BX
	LEAQ (BX)(BX*2), DX
	MOVQ kind+40(FP), AX
	KINDS(ACCUMULATE)

done:
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET
