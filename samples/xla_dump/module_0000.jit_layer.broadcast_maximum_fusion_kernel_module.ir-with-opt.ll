; ModuleID = '__compute_module_broadcast_maximum_fusion_kernel_module'
source_filename = "__compute_module_broadcast_maximum_fusion_kernel_module"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

; Function Attrs: nofree norecurse nosync nounwind memory(readwrite, target_mem: none) uwtable
define noalias noundef ptr @broadcast_maximum_fusion(ptr nofree readonly captures(none) %0) local_unnamed_addr #0 {
vector.ph:
  %1 = getelementptr inbounds nuw i8, ptr %0, i64 24
  %2 = load ptr, ptr %1, align 8, !invariant.load !3
  %3 = getelementptr inbounds nuw i8, ptr %2, i64 16
  %4 = load ptr, ptr %3, align 8, !invariant.load !3, !dereferenceable !4
  %5 = getelementptr inbounds nuw i8, ptr %2, i64 48
  %6 = load ptr, ptr %5, align 8, !invariant.load !3, !dereferenceable !4
  tail call void @llvm.experimental.noalias.scope.decl(metadata !5)
  tail call void @llvm.experimental.noalias.scope.decl(metadata !8)
  tail call void @llvm.experimental.noalias.scope.decl(metadata !10)
  tail call void @llvm.experimental.noalias.scope.decl(metadata !12)
  %7 = load ptr, ptr %2, align 8, !invariant.load !3, !dereferenceable !14
  %.phi.trans.insert28 = getelementptr inbounds nuw i8, ptr %7, i64 28
  %.pre29 = load float, ptr %.phi.trans.insert28, align 4, !invariant.load !3, !alias.scope !5, !noalias !15
  %broadcast.splatinsert58 = insertelement <4 x float> poison, float %.pre29, i64 0
  %8 = getelementptr inbounds nuw i8, ptr %2, i64 32
  %9 = load ptr, ptr %8, align 8, !invariant.load !3, !dereferenceable !14
  %.phi.trans.insert26 = getelementptr inbounds nuw i8, ptr %9, i64 28
  %.pre27 = load float, ptr %.phi.trans.insert26, align 4, !invariant.load !3, !alias.scope !10, !noalias !16
  %broadcast.splatinsert56 = insertelement <4 x float> poison, float %.pre27, i64 0
  %.phi.trans.insert24 = getelementptr inbounds nuw i8, ptr %7, i64 24
  %.pre25 = load float, ptr %.phi.trans.insert24, align 4, !invariant.load !3, !alias.scope !5, !noalias !15
  %broadcast.splatinsert54 = insertelement <4 x float> poison, float %.pre25, i64 0
  %.phi.trans.insert22 = getelementptr inbounds nuw i8, ptr %9, i64 24
  %.pre23 = load float, ptr %.phi.trans.insert22, align 4, !invariant.load !3, !alias.scope !10, !noalias !16
  %broadcast.splatinsert52 = insertelement <4 x float> poison, float %.pre23, i64 0
  %.phi.trans.insert20 = getelementptr inbounds nuw i8, ptr %7, i64 20
  %.pre21 = load float, ptr %.phi.trans.insert20, align 4, !invariant.load !3, !alias.scope !5, !noalias !15
  %broadcast.splatinsert50 = insertelement <4 x float> poison, float %.pre21, i64 0
  %.phi.trans.insert18 = getelementptr inbounds nuw i8, ptr %9, i64 20
  %.pre19 = load float, ptr %.phi.trans.insert18, align 4, !invariant.load !3, !alias.scope !10, !noalias !16
  %broadcast.splatinsert48 = insertelement <4 x float> poison, float %.pre19, i64 0
  %.phi.trans.insert16 = getelementptr inbounds nuw i8, ptr %7, i64 16
  %10 = load <4 x float>, ptr %.phi.trans.insert16, align 4
  %.phi.trans.insert14 = getelementptr inbounds nuw i8, ptr %9, i64 16
  %11 = load <4 x float>, ptr %.phi.trans.insert14, align 4
  %.phi.trans.insert12 = getelementptr inbounds nuw i8, ptr %7, i64 12
  %12 = load <4 x float>, ptr %.phi.trans.insert12, align 4
  %.phi.trans.insert10 = getelementptr inbounds nuw i8, ptr %9, i64 12
  %13 = load <4 x float>, ptr %.phi.trans.insert10, align 4
  %.phi.trans.insert8 = getelementptr inbounds nuw i8, ptr %7, i64 8
  %14 = load <4 x float>, ptr %.phi.trans.insert8, align 4
  %.phi.trans.insert6 = getelementptr inbounds nuw i8, ptr %9, i64 8
  %15 = load <4 x float>, ptr %.phi.trans.insert6, align 4
  %.phi.trans.insert4 = getelementptr inbounds nuw i8, ptr %7, i64 4
  %16 = load <4 x float>, ptr %.phi.trans.insert4, align 4
  %.phi.trans.insert = getelementptr inbounds nuw i8, ptr %9, i64 4
  %17 = load <4 x float>, ptr %.phi.trans.insert, align 4
  %18 = load <4 x float>, ptr %7, align 4
  %19 = load <4 x float>, ptr %9, align 4
  %wide.vec = load <32 x float>, ptr %4, align 4, !invariant.load !3, !alias.scope !8, !noalias !17
  %20 = shufflevector <32 x float> %wide.vec, <32 x float> poison, <8 x i32> <i32 0, i32 8, i32 16, i32 24, i32 1, i32 9, i32 17, i32 25>
  %21 = shufflevector <4 x float> %19, <4 x float> %17, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %22 = fmul <8 x float> %20, %21
  %23 = shufflevector <4 x float> %18, <4 x float> %16, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %24 = fadd <8 x float> %22, %23
  %25 = shufflevector <32 x float> %wide.vec, <32 x float> poison, <8 x i32> <i32 2, i32 10, i32 18, i32 26, i32 3, i32 11, i32 19, i32 27>
  %26 = shufflevector <4 x float> %15, <4 x float> %13, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %27 = fmul <8 x float> %25, %26
  %28 = shufflevector <4 x float> %14, <4 x float> %12, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %29 = fadd <8 x float> %27, %28
  %30 = shufflevector <32 x float> %wide.vec, <32 x float> poison, <8 x i32> <i32 4, i32 12, i32 20, i32 28, i32 5, i32 13, i32 21, i32 29>
  %31 = shufflevector <4 x float> %11, <4 x float> %broadcast.splatinsert48, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %32 = fmul <8 x float> %30, %31
  %33 = shufflevector <4 x float> %10, <4 x float> %broadcast.splatinsert50, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %34 = fadd <8 x float> %32, %33
  %35 = shufflevector <32 x float> %wide.vec, <32 x float> poison, <8 x i32> <i32 6, i32 14, i32 22, i32 30, i32 7, i32 15, i32 23, i32 31>
  %36 = shufflevector <4 x float> %broadcast.splatinsert52, <4 x float> %broadcast.splatinsert56, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %37 = fmul <8 x float> %35, %36
  %38 = shufflevector <4 x float> %broadcast.splatinsert54, <4 x float> %broadcast.splatinsert58, <8 x i32> <i32 0, i32 0, i32 0, i32 0, i32 4, i32 4, i32 4, i32 4>
  %39 = fadd <8 x float> %37, %38
  %40 = shufflevector <8 x float> %24, <8 x float> %29, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %41 = shufflevector <8 x float> %34, <8 x float> %39, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %42 = shufflevector <16 x float> %40, <16 x float> %41, <32 x i32> <i32 0, i32 4, i32 8, i32 12, i32 16, i32 20, i32 24, i32 28, i32 1, i32 5, i32 9, i32 13, i32 17, i32 21, i32 25, i32 29, i32 2, i32 6, i32 10, i32 14, i32 18, i32 22, i32 26, i32 30, i32 3, i32 7, i32 11, i32 15, i32 19, i32 23, i32 27, i32 31>
  %interleaved.vec = tail call <32 x float> @llvm.maximum.v32f32(<32 x float> %42, <32 x float> zeroinitializer)
  store <32 x float> %interleaved.vec, ptr %6, align 4, !alias.scope !12, !noalias !18
  ret ptr null
}

; Function Attrs: mustprogress nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite)
declare void @llvm.experimental.noalias.scope.decl(metadata) #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare <32 x float> @llvm.maximum.v32f32(<32 x float>, <32 x float>) #2

attributes #0 = { nofree norecurse nosync nounwind memory(readwrite, target_mem: none) uwtable "frame-pointer"="all" "prefer-vector-width"="256" }
attributes #1 = { mustprogress nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

!llvm.module.flags = !{!0, !1}
!xla_cpu_memory_region_name = !{!2}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 1, !"xla_dylib_index", i64 0}
!2 = !{!"xla_cpu_emitter__loop_fusion_kernel_emitter__hlo_opcode__fusion"}
!3 = !{}
!4 = !{i64 128}
!5 = !{!6}
!6 = distinct !{!6, !7, !"broadcast_maximum_fusion_wrapped: argument 0"}
!7 = distinct !{!7, !"broadcast_maximum_fusion_wrapped"}
!8 = !{!9}
!9 = distinct !{!9, !7, !"broadcast_maximum_fusion_wrapped: argument 1"}
!10 = !{!11}
!11 = distinct !{!11, !7, !"broadcast_maximum_fusion_wrapped: argument 2"}
!12 = !{!13}
!13 = distinct !{!13, !7, !"broadcast_maximum_fusion_wrapped: argument 3"}
!14 = !{i64 32}
!15 = !{!9, !11, !13}
!16 = !{!6, !9, !13}
!17 = !{!6, !11, !13}
!18 = !{!6, !9, !11}
