! What a kernel's callbacks get from mpitrial, for Fortran 2008. mpitrial.h says what each field means.
! SPDX-License-Identifier: MIT
module mpitrial
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int32_t), parameter :: MPITRIAL_OK = 0, MPITRIAL_SKIP = 1, MPITRIAL_ERROR = 2
  integer(c_int32_t), parameter :: MPITRIAL_ROLE_TIMED = 0, MPITRIAL_ROLE_SERVING = 1, MPITRIAL_ROLE_IDLE = 2

  type, bind(c) :: mpitrial_context
    integer(c_int32_t) :: struct_size, rank, ranks, thread, threads, host, host_ranks, host_cores
    integer(c_int32_t) :: comm, shared_comm ! as `use mpi` takes them
    integer(c_int64_t) :: size, work, memory, cache
    type(c_ptr) :: data, shared, worker
    type(c_funptr) :: now, integer, real, text, explain, note, report, report_pair
  end type

  type, bind(c) :: mpitrial_instance
    integer(c_int32_t) :: struct_size, role, timing, start
    type(c_ptr) :: state
    real(c_double) :: steps, bytes, operations
  end type

  abstract interface
    real(c_double) function mpitrial_clock() bind(c)
      import
    end function
    integer(c_int64_t) function mpitrial_integer_getter(context, name) bind(c)
      import
      type(mpitrial_context), intent(in) :: context
      character(kind=c_char), intent(in) :: name(*)
    end function
    real(c_double) function mpitrial_real_getter(context, name) bind(c)
      import
      type(mpitrial_context), intent(in) :: context
      character(kind=c_char), intent(in) :: name(*)
    end function
    subroutine mpitrial_explainer(context, reason) bind(c)
      import
      type(mpitrial_context), intent(in) :: context
      character(kind=c_char), intent(in) :: reason(*)
    end subroutine
    subroutine mpitrial_reporter(context, metric, number) bind(c)
      import
      type(mpitrial_context), intent(in) :: context
      integer(c_int32_t), value :: metric
      real(c_double), value :: number
    end subroutine
  end interface

contains

  real(c_double) function mpitrial_now(context)
    type(mpitrial_context), intent(in) :: context
    procedure(mpitrial_clock), pointer :: now
    call c_f_procpointer(context%now, now)
    mpitrial_now = now()
  end function

  integer(c_int64_t) function mpitrial_integer(context, name)
    type(mpitrial_context), intent(in) :: context
    character(*), intent(in) :: name
    procedure(mpitrial_integer_getter), pointer :: get
    call c_f_procpointer(context%integer, get)
    mpitrial_integer = get(context, name//c_null_char)
  end function

  real(c_double) function mpitrial_real(context, name)
    type(mpitrial_context), intent(in) :: context
    character(*), intent(in) :: name
    procedure(mpitrial_real_getter), pointer :: get
    call c_f_procpointer(context%real, get)
    mpitrial_real = get(context, name//c_null_char)
  end function

  ! `metric` counts from 0, as in C.
  subroutine mpitrial_report(context, metric, number)
    type(mpitrial_context), intent(in) :: context
    integer, intent(in) :: metric
    real(c_double), intent(in) :: number
    procedure(mpitrial_reporter), pointer :: report
    call c_f_procpointer(context%report, report)
    call report(context, int(metric, c_int32_t), number)
  end subroutine

  ! status = mpitrial_because(context, MPITRIAL_SKIP, "needs 4 ranks")
  integer(c_int32_t) function mpitrial_because(context, status, reason)
    type(mpitrial_context), intent(in) :: context
    integer(c_int32_t), intent(in) :: status
    character(*), intent(in) :: reason
    procedure(mpitrial_explainer), pointer :: explain
    call c_f_procpointer(context%explain, explain)
    call explain(context, reason//c_null_char)
    mpitrial_because = status
  end function
end module
